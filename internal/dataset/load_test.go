package dataset_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

const loadSchema = `
nodes:
  Item: {properties: {n: int}}
  All:
    properties: {s: string?, b: bool?, i: int?, l: long?, f: float?, d: double?, day: date?, at: timestamp?,
                 raw: blob?, tags: list<string>?, times: list<timestamp>?, v: vector<2>?, größe: int?}
edges:
  Link: {from: Item, to: Item}
`

func item(id string, n int) string {
	return fmt.Sprintf(`{"type":"Item","id":%q,"data":{"n":%d}}`, id, n)
}

// all is a line of the type All as export writes it, with null for each property not given.
func all(id string, given map[string]string) string {
	var members []string
	for _, name := range strings.Fields("s b i l f d day at raw tags times v größe") {
		value, set := given[name]
		if !set {
			value = "null"
		}
		members = append(members, `"`+name+`":`+value)
	}
	return `{"type":"All","id":"` + id + `","data":{` + strings.Join(members, ",") + `}}`
}

func loadInputs(t *testing.T, g *testkit.Graph, load dataset.Load, inputs ...dataset.Input) (contract.LoadResult, error) {
	load.Mode, load.TargetBytes = cmp.Or(load.Mode, contract.LoadMerge), cmp.Or(load.TargetBytes, 1<<30)
	return load.Run(t.Context(), g.Graph, func(yield func(dataset.Input, error) bool) {
		for _, input := range inputs {
			if !yield(input, nil) {
				return
			}
		}
	})
}

func TestEveryPropertyTypeSurvivesLoadAndOptimize(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	lines := []string{
		all("1", nil),
		all("2", map[string]string{
			"s": `"é\n\"\u0000😀"`, "b": "true", "i": "-2147483648", "l": "9223372036854775807", "f": "0.25", "d": "1e-300",
			"day": `"0001-01-01"`, "at": `"9999-12-31T23:59:59.999999Z"`, "raw": `"base64:AP8="`,
			"tags": `["a",""]`, "times": `["1969-12-31T23:59:59.5Z"]`, "v": "[1.5,-2.0]", "größe": "7",
		}),
		all("3", map[string]string{"s": `""`, "b": "false", "f": `"NaN"`, "d": `"-Infinity"`, "raw": `"base64:"`, "tags": "[]"}),
	}
	g.Load(1, lines...)
	require.Equal(t, lines, g.Export(""))
	g.Optimize()
	require.Equal(t, lines, g.Export(""))
	require.Equal(t, testkit.ByValue(t, lines), testkit.IcebergRows(t, g.Status()["node:All"]))
}

func TestOtherSpellingsOfAValue(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	for _, c := range [][3]string{
		{"i", "5.0", "5"}, {"l", "1.2e3", "1200"}, {"l", "9007199254740993.0", "9007199254740993"}, {"d", "3", "3.0"}, {"d", "-0", "-0.0"}, {"f", "0.1", "0.1"},
		{"day", `"2024-02-29T00:00:00.000"`, `"2024-02-29"`},
		{"at", `"2024-01-02 03:04:05"`, `"2024-01-02T03:04:05Z"`},
		{"at", `"2024-01-02T03:04:05.120000000+01:00"`, `"2024-01-02T02:04:05.12Z"`},
		{"at", `"2024-01-02 03:04:05-0530"`, `"2024-01-02T08:34:05Z"`},
		{"at", `"2024-01-02T03:04+00"`, `"2024-01-02T03:04:00Z"`},
		{"raw", `"base64:AP8"`, `"base64:AP8="`},
	} {
		g.Load(0, fmt.Sprintf(`{"data":{%q:%s,"id":"x"},"type":"All"}`, c[0], c[1]))
		require.Equal(t, []string{all("x", map[string]string{c[0]: c[2]})}, g.Export(""))
	}
}

func TestABadLineNamesItsPlaceAndCommitsNothing(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	bad := func(field, value string) string { return all("x", map[string]string{field: value}) }
	for line, want := range map[string]string{
		`{"type":"Item","id":"x"}`:                      `field "n": it is missing or null`,
		`{"type":"Item","data":{"n":1}}`:                `field "id": it is missing`,
		`{"type":"Item","id":7,"data":{"n":1}}`:         `field "id": expected a string in quotes, and found 7`,
		`{"type":"Item","id":"","data":{"n":1}}`:        `field "id": it has 0 bytes`,
		`{"type":"Item","id":"x","data":{"id":"y"}}`:    `field "id" differs from data.id`,
		`{"type":"Item","id":"x","data":{"m":1}}`:       `field "m": node:Item has no such property`,
		`{"type":"Item","id":"x","data":{"n":1,"n":2}}`: `field "n" appears twice`,
		`{"type":"Item","id":"x","from":"y"}`:           `field "from": only an edge has it`,
		`{"type":"Item","id":"x","n":1}`:                `unknown field "n"`,
		`{"type":"item","id":"x"}`:                      `has no table "node:item"`,
		`{"id":"x"}`:                                    `neither "type"`,
		`{"edge":"Link","from":"a"}`:                    `field "to": it is missing`,
		`{"type":"Item",`:                               "must be whole on one line",
		item("x", 1) + ",":                              "text follows the JSON object",
		"[" + item("x", 1) + "]":                        "expected one JSON object on each line",
		bad("s", "\"\xe9\""):                            "save the file as UTF-8",
		bad("s", `"\ud800"`):                            "not valid JSON",
		bad("s", "1"):                                   `field "s": expected a string`,
		bad("i", `"1"`):                                 "a whole number without quotes",
		bad("i", "2147483648"):                          "fits in 32 bits",
		bad("l", "1.5"):                                 "expected a whole number",
		bad("l", "1.00000000000000000001"):              "expected a whole number",
		bad("l", "1e999999999"):                         "expected a whole number",
		bad("f", "1e39"):                                "fits in 32 bits",
		bad("d", "NaN"):                                 "JSON has no bare NaN",
		bad("d", "-Infinity"):                           "JSON has no bare NaN",
		bad("b", "1"):                                   "true or false",
		bad("day", `"01/02/2024"`):                      `a date such as "2024-12-31"`,
		bad("day", `"2023-02-29"`):                      `a date such as`,
		bad("day", `"2024-01-02T12:00:00Z"`):            `a date such as`,
		bad("at", "1700000000"):                         `a time such as`,
		bad("at", `"2024-01-02T03:04:05.0000001Z"`):     "to the microsecond at most",
		bad("raw", `"AP8="`):                            `starts with "base64:"`,
		bad("tags", `["a",null]`):                       `field "tags": element 2`,
		bad("v", "[1,2,3]"):                             "expected 2 numbers, and found 3",
		bad("tags", strings.Repeat("[", 20000)):         "not valid JSON",
	} {
		_, err := g.TryLoad(contract.LoadMerge, 0, item("good", 1)+"\r", "\r", line)
		require.True(t, fault.Is(err, contract.CodeBadRequest), "%.80s: %v", line, err)
		require.ErrorContains(t, err, `"input" line 3: `)
		require.ErrorContains(t, err, want)
	}
	require.Len(t, g.Log(), 1)
}

func TestABadLineLeavesEarlierBatchesAndSaysSo(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	_, err := g.TryLoad(contract.LoadAppend, 2, item("a", 1), item("b", 1), item("c", 1), "oops")
	require.ErrorContains(t, err, "the first 2 rows stay loaded")
	require.Equal(t, contract.EffectsUnknown, fault.Public(err).Disposition.Effects)
	require.Equal(t, []string{item("a", 1), item("b", 1)}, g.Export(""))
}

func TestModes(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	g.Load(0, item("a", 1), item("b", 1), item("a", 2), all("kept", nil))
	first := g.Log()[0].Commit
	require.Equal(t, []string{all("kept", nil), item("a", 2), item("b", 1)}, g.Export(""))

	_, err := g.TryLoad(contract.LoadAppend, 0, item("c", 1), item("b", 2))
	require.ErrorContains(t, err, `"input" line 2: field "id": node:Item already has "b"`)
	_, err = g.TryLoad(contract.LoadAppend, 0, item("c", 1), item("c", 2))
	require.ErrorContains(t, err, `line 2: field "id": "c" is also at "input" line 1`)
	require.EqualValues(t, 1, g.Delete("node:Item", "b", "absent"))
	_, err = g.TryLoad(contract.LoadAppend, 0, item("b", 3))
	require.NoError(t, err, "a deleted id is free again")

	_, err = g.TryLoad(contract.LoadOverwrite, 1, item("x", 1), item("y", 1))
	require.NoError(t, err)
	require.Equal(t, []string{all("kept", nil), item("x", 1), item("y", 1)}, g.Export(""), "only the first batch empties the table")
	require.Equal(t, []string{all("kept", nil), item("a", 2), item("b", 1)}, g.Export(first))

	g.Load(0, `{"edge":"Link","from":"x","to":"y"}`, `{"edge":"Link","from":"x","to":"y"}`)
	require.EqualValues(t, 2, g.Status()["edge:Link"].Rows, "each edge without an id gets its own")
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []string{item("a", 1), item("é", 2)}
	clean := strings.Join(want, "\n") + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"bom": "\uFEFF" + clean, "utf16": utf16, "cr": strings.ReplaceAll(clean, "\n", "\r"), "crlf": strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines": "\n \n" + strings.ReplaceAll(clean, "\n", " \n\n"), "no last newline": strings.TrimSpace(clean),
		"one.GZ": gzipped(clean), "joined.gz": gzipped(want[0]+"\n") + gzipped(want[1]),
	} {
		g := testkit.NewGraph(t, loadSchema)
		_, err := loadInputs(t, g, dataset.Load{}, dataset.Input{Name: name, Reader: strings.NewReader(content)})
		require.NoError(t, err, name)
		require.Equal(t, want, g.Export(""), name)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestInputThatIsNotWholeCommitsNothing(t *testing.T) {
	g, whole := testkit.NewGraph(t, loadSchema), gzipped(item("a", 1)+"\n")
	for want, input := range map[string]dataset.Input{
		"cut short":                 {Name: "x.gz", Reader: strings.NewReader(whole[:len(whole)-4])},
		"not gzip":                  {Name: "x.gz", Reader: strings.NewReader(item("a", 1))},
		"cannot be read to its end": {Name: "x", Reader: io.MultiReader(strings.NewReader(item("a", 1)), iotest.ErrReader(io.ErrClosedPipe))},
		"needs --table":             {Name: "x.parquet", Reader: strings.NewReader("PAR1")},
		fmt.Sprintf("limit of %d MiB", rows.MaxLineBytes>>20): {Name: "x", Reader: endless('x')},
	} {
		_, err := loadInputs(t, g, dataset.Load{}, input)
		require.ErrorContains(t, err, want)
	}
	require.Len(t, g.Log(), 1)
}

func parquetOf(t *testing.T, rowsJSON string, fields ...arrow.Field) io.Reader {
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{rowsJSON})
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(table, &file, 1, nil, pqarrow.DefaultWriterProps()))
	return &file
}

func TestParquetFollowsTheSameRules(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	field := func(name string, of arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: of, Nullable: true}
	}
	id := field("id", arrow.BinaryTypes.String)
	load := func(table string, file io.Reader) error {
		_, err := loadInputs(t, g, dataset.Load{LoadQuery: contract.LoadQuery{Table: table}}, dataset.Input{Name: "f.parquet", Reader: file})
		return err
	}
	require.NoError(t, load("node:All", parquetOf(t,
		`[{"id":"1","i":5,"d":0.1,"at":"2024-01-02T03:04:05.5Z","raw":"AP8=","v":[1,2],"day":"2024-01-02","__index_level_0__":9}, {"id":"2"}]`,
		field("v", arrow.ListOf(arrow.PrimitiveTypes.Float64)), id, field("i", arrow.PrimitiveTypes.Int64), field("d", arrow.PrimitiveTypes.Float32),
		field("at", arrow.FixedWidthTypes.Timestamp_ns), field("raw", arrow.BinaryTypes.Binary), field("day", arrow.FixedWidthTypes.Date32),
		field("__index_level_0__", arrow.PrimitiveTypes.Int64))))
	require.NoError(t, load("edge:Link", parquetOf(t, `[{"id":"e","from":"a","dst":"b"}]`, id, field("from", id.Type), field("dst", id.Type))))
	want := []string{
		`{"edge":"Link","id":"e","from":"a","to":"b","data":{}}`,
		all("1", map[string]string{"i": "5", "d": "0.10000000149011612", "at": `"2024-01-02T03:04:05.5Z"`, "raw": `"base64:AP8="`, "v": "[1.0,2.0]", "day": `"2024-01-02"`}),
		all("2", nil),
	}
	require.Equal(t, want, g.Export(""))

	require.ErrorContains(t, load("node:Item", parquetOf(t, `[{"id":"1","n":1},{"id":"2"}]`, id, field("n", arrow.PrimitiveTypes.Int8))), `"f.parquet" row 2: field "n"`)
	require.ErrorContains(t, load("node:All", parquetOf(t, `[{"id":"1","s":"AP8="}]`, id, field("s", arrow.BinaryTypes.Binary))), `column "s" holds bytes`)
	require.ErrorContains(t, load("node:All", parquetOf(t, `[]`, id, field("extra", id.Type))), `column "extra"`)
	require.ErrorContains(t, load("node:All", strings.NewReader(item("a", 1))), "not Parquet")
	require.Equal(t, want, g.Export(""))
}

func TestALoadLargerThanItsBufferKeepsTheLastOfEachID(t *testing.T) {
	if testing.Short() {
		t.Skip("loads 70 MiB")
	}
	g, want := testkit.NewGraph(t, loadSchema), map[string]string{}
	var lines []string
	for n := range 70 {
		id := fmt.Sprint(n % 50)
		want[id] = all(id, map[string]string{"s": `"` + strings.Repeat("x", 1<<20) + `"`, "i": fmt.Sprint(n)})
		lines = append(lines, want[id])
	}
	_, err := loadInputs(t, g, dataset.Load{TargetBytes: 1}, dataset.Input{Reader: strings.NewReader(strings.Join(lines, "\n"))})
	require.NoError(t, err)
	require.EqualValues(t, 3, g.Status()["node:All"].Fragments)
	require.True(t, slices.Equal(slices.Sorted(maps.Values(want)), g.Export("")))
}

func TestExportIsWhatWasLoaded(t *testing.T) {
	type data struct {
		S    *string   `json:"s"`
		L    int64     `json:"l"`
		F    float32   `json:"f"`
		D    float64   `json:"d"`
		Tags []string  `json:"tags"`
		V    []float32 `json:"v"`
	}
	type line struct {
		Type string `json:"type"`
		ID   string `json:"id"`
		Data data   `json:"data"`
	}
	g := testkit.NewGraph(t, loadSchema)
	float32s := rapid.Float32Range(-math.MaxFloat32, math.MaxFloat32)
	rapid.Check(t, func(t *rapid.T) {
		want := line{"All", rapid.StringN(1, 80, rows.MaxIDBytes).Draw(t, "id"), data{
			rapid.Ptr(rapid.String(), true).Draw(t, "s"), rapid.Int64().Draw(t, "l"), float32s.Draw(t, "f"), rapid.Float64().Draw(t, "d"),
			append([]string{}, rapid.SliceOf(rapid.String()).Draw(t, "tags")...), rapid.SliceOfN(float32s, 2, 2).Draw(t, "v"),
		}}
		text, err := json.Marshal(want)
		require.NoError(t, err)
		_, err = g.TryLoad(contract.LoadOverwrite, 0, string(text))
		require.NoError(t, err)
		var got line
		require.NoError(t, json.Unmarshal([]byte(g.Export("")[0]), &got))
		require.Equal(t, want, got)
	})
}
