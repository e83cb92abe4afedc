package rows_test

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const everyPropertyType = `
nodes:
  N:
    properties: {s: string?, b: bool?, i: int?, l: long?, f: float?, d: double?, day: date?, at: timestamp?,
      bytes: blob?, tags: list<string>?, times: list<timestamp>?, v: vector<2>?}
edges:
  E: {from: N, to: N, properties: {w: double}}
`

// FuzzLoad holds the loader to this: it takes only JSON, and what it takes
// exports as a line that loads again as the same row.
func FuzzLoad(f *testing.F) {
	g := testkit.NewGraph(f, everyPropertyType)
	types, err := graph.ParseSchema(everyPropertyType)
	require.NoError(f, err)
	created := map[string]*native.Table{}
	for _, declared := range types {
		created[declared.Key], err = native.Create(f.Context(), g.Graph, tables.NewStage(), declared)
		require.NoError(f, err)
	}
	export := func(t *testing.T, text []byte) (exported []byte, taken bool) {
		var parser rows.Parser
		line, err := parser.Parse(text)
		table := created[line.Table]
		if err != nil || table == nil {
			return nil, false
		}
		schema, err := table.ArrowSchema()
		require.NoError(t, err)
		batch := rows.NewBatch(table.Type, schema)
		if _, _, err := batch.Append(&parser, line, ""); err != nil {
			require.True(t, utf8.ValidString(err.Error()), "the refusal %q is not text", err)
			return nil, false
		}
		exported, err = rows.NewEncoder(table.Type).Append(nil, batch.Take(), 0)
		require.NoError(t, err)
		return bytes.TrimSpace(exported), true
	}

	for _, seed := range []string{
		`{"type":"N","id":"1","data":{"s":"é\n\ud83d\ude00","b":true,"i":-2147483648,"l":9223372036854775807}}`,
		`{"type":"N","data":{"id":"2","f":1.5e38,"d":-0.0,"v":[0.1,2],"bytes":"base64:AAEC"}}`,
		`{"type":"N","id":"3","data":{"day":"2024-02-29","at":"0001-01-01T23:59:59.123456+02:00"}}`,
		`{"type":"N","id":"4","data":{"tags":["a",""],"times":["9999-12-31T00:00:00Z"],"s":null}}`,
		"\ufeff" + `{"edge":"E","from":"1","to":"2","data":{"w":1e3}}` + "\r\n\n" + `{"edge":"E","id":"e","from":"1","to":"1","data":{"w":"NaN"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for text, err := range rows.NDJSON(bytes.NewReader(input), bytes.HasPrefix(input, []byte("\x1f\x8b")), func() error { return nil }) {
			if err != nil || len(text) == 0 {
				continue
			}
			if exported, taken := export(t, text); taken {
				require.True(t, jsontext.Value(text).IsValid(), "the loader took %q", text)
				again, taken := export(t, exported)
				require.True(t, taken, "the export %s does not load", exported)
				require.Equal(t, string(exported), string(again))
			}
		}
	})
}
