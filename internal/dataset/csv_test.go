package dataset_test

import (
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func loadCSV(t *testing.T, g *testkit.Graph, query contract.LoadQuery, text string) (contract.LoadResult, error) {
	return loadInputs(t, g, dataset.Load{LoadQuery: query}, dataset.Input{Name: "f.CSV", Reader: strings.NewReader(text)})
}

func TestCSVAsPeopleSaveItGivesTheSameRows(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("id\tn\r\n1\t5\r\n2\t6\r\n")
	require.NoError(t, err)
	for _, text := range []string{
		"id,n\n1,5\n2,6", "\ufeffid,n\r\n1,5\r\n2,6\r\n", "id,n\r1,5\r2,6\r", wide,
		"sep=;\nN;ID\n5;1\n6,0;2\n", "Items of 2024,\n\nid,n,\n1,5,\n,,\n2,6,\n", `id, "n"` + "\n1 , +5\n" + `"2", "06"`,
		",id,n\n0,1,5.0\n1,2,6\n", "id|n\n1|5\nid|n\n2|6\n",
		"itemId:ID(Item),n:int,:LABEL,note:IGNORE\n1,5,Item;Thing,x\n2,6,Item,y\n",
		`"_id","_labels","n","_start","_end","_type"` + "\n" + `"1",":Item","5",,,` + "\n" + `"2",":Item","6",,,`,
	} {
		_, err := loadCSV(t, g, contract.LoadQuery{Table: "node:Item", Mode: contract.LoadOverwrite}, text)
		require.NoError(t, err, text)
		require.Equal(t, []string{item("1", 5), item("2", 6)}, g.Export(""), text)
	}
}

func TestACellHasOneMeaningOrIsRefused(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	type query = contract.LoadQuery
	for _, c := range []struct {
		column, cell, want string
		query
	}{
		{column: "s", cell: "\" a;\"\"b\"\"\n\"", want: `" a;\"b\"\n"`},
		{column: "s", cell: "NULL", want: `"NULL"`},
		{column: "s", cell: "", want: "null"},
		{column: "i", cell: "#N/A", want: "null"},
		{column: "b", cell: "TRUE", want: "true"},
		{column: "l", cell: "1.234.567", want: "1234567"},
		{column: "d", cell: "-1,234.5", want: "-1234.5"},
		{column: "d", cell: "1 234,5", want: "1234.5"},
		{column: "d", cell: "0,125", want: "0.125"},
		{column: "d", cell: "1.234", want: "1234.0", query: query{Decimal: contract.DecimalComma}},
		{column: "d", cell: "1.234", want: "1.234", query: query{Decimal: contract.DecimalPoint}},
		{column: "day", cell: "01.02.2024", want: `"2024-02-01"`},
		{column: "day", cell: "1/2/2024", want: `"2024-01-02"`, query: query{DateOrder: contract.MonthFirst}},
		{column: "day", cell: "5 Jan 2024", want: `"2024-01-05"`},
		{column: "at", cell: "12/31/2024 12:05 AM", want: `"2024-12-31T00:05:00Z"`},
		{column: "at", cell: "2024-01-02T10:00+01:00[Europe/Berlin]", want: `"2024-01-02T09:00:00Z"`},
		{column: "tags", cell: `"a;b c"`, want: `["a","b c"]`},
		{column: "v", cell: "[1, 2.5]", want: "[1.0,2.5]"},
	} {
		c.Table = "node:All"
		_, err := loadCSV(t, g, c.query, "id;"+c.column+"\n1;"+c.cell+"\n")
		require.NoError(t, err, c.cell)
		require.Equal(t, []string{all("1", map[string]string{c.column: c.want})}, g.Export(""), c.cell)
	}

	commits := len(g.Log())
	for text, want := range map[string]string{
		"id;d\n\n1;1.234":                    `line 3: column "d": "1.234" may mean 1.234 or 1234`,
		"id,d\n1,\"1,234\"":                  "--decimal",
		"id,d\n1,5%":                         `expected a number, and found "5%"`,
		"id,day\n1,01/02/2024":               "--date-order",
		"id,day\n1,01/02/24":                 "four digits",
		"id,day\n1,2024-02-30":               "expected a date",
		"id,s\n1.23457E+15,a":                "a spreadsheet has rounded",
		"id,s\n1,\"a\nb\"\n2,a,b":            "line 4: the row has 3 cells",
		"id,s\n1.0,a":                        "saved as a float",
		"id\n1e+05":                          "saved as a float",
		"id,l\n1,1.23457e+15":                "has rounded",
		"id,i\n1,2.000":                      "may mean 2.000 or 2000",
		"id\td\n1\t1.234\n2\t1,5":            `"1,5" is not written like the earlier "1.234"`,
		"id,day\n1,01.02.2024\n2,12.31.2024": "say with --date-order",
		"a,x\nid,s\nc,y":                     "more than a title",
		"id,at:datetime{timezone:CET}\n1,":   `column "at:datetime{timezone:CET}"`,
		"id,i\n1,2\nTotal,2\n":               "a row of totals, at line 3",
		"":                                   "the file is empty",
		"id,s\n1":                            "the row has 1 cell,",
		"id,s\n1,\"a\n2,b":                   "line 2: a quote",
		"id,s\n1,caf\xe9":                    "save the file as CSV UTF-8",
		"id,extra\n1,a":                      `column "extra": node:All has no such property`,
		"id,s,S\n1,a,b":                      `both give "s"`,
		"s\na":                               `no column for "id"`,
		"1,a\n2,z":                           "no header",
		"id,:LABEL\n1,Movie":                 `the row is a "Movie"`,
		"id,\n1,lost":                        `it holds "lost"`,
		"1,a,true\nid,s,b\n2,b,false":        "above the header",
	} {
		_, err := loadCSV(t, g, query{Table: "node:All"}, text)
		require.ErrorContains(t, err, want)
	}
	_, err := loadCSV(t, g, query{}, "id,s\n1,a")
	require.ErrorContains(t, err, "a CSV file needs --table")
	unclosed := io.MultiReader(strings.NewReader("id,s\n1,\""), endless('x'))
	_, err = loadInputs(t, g, dataset.Load{LoadQuery: query{Table: "node:All", Format: "csv"}}, dataset.Input{Reader: unclosed})
	require.ErrorContains(t, err, "longer than the limit")
	require.Len(t, g.Log(), commits)
}

func TestColumnsAreMappedAndWholeNumbersAreIDs(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	query := contract.LoadQuery{Table: "edge:Link", Columns: `"a, b=id",left=src,note=`}
	_, err := loadCSV(t, g, query, "\"a, b\",left,:END_ID,note\n7,8,9,x")
	require.NoError(t, err)
	_, err = loadCSV(t, g, query, "id,src,dst\n1,2,3")
	require.ErrorContains(t, err, `--columns names "a, b"`)

	_, err = loadCSV(t, testkit.NewGraph(t, loadSchema), contract.LoadQuery{Table: "node:All", Columns: "id=id"}, "id\n1.0\nTotal")
	require.NoError(t, err)

	number := func(name string) arrow.Field { return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64} }
	file := parquetOf(t, `[{"key":-1,"from":2,"dst":3}]`, number("key"), number("from"), number("dst"))
	query.Columns = "key=id"
	_, err = loadInputs(t, g, dataset.Load{LoadQuery: query}, dataset.Input{Reader: file})
	require.NoError(t, err)
	require.Equal(t, []string{
		`{"edge":"Link","id":"-1","from":"2","to":"3","data":{}}`, `{"edge":"Link","id":"7","from":"8","to":"9","data":{}}`,
	}, g.Export(""))
}

func TestEdgesWithoutIDsThatAreLoadedAgainAreSaidToBeDoubled(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	warning := func(mode contract.LoadMode, text string) string {
		result, err := loadCSV(t, g, contract.LoadQuery{Table: "edge:Link", Mode: mode}, "from,to\n"+text)
		require.NoError(t, err)
		return result.Warning
	}
	empty := g.Log()[0].Commit
	require.Empty(t, warning("", "a,b\nb,c"))
	require.Empty(t, warning("", "a,b\nb,d"))
	g.Optimize()
	require.Contains(t, warning("", "a,b\nb,c"), "edges of edge:Link were doubled")
	require.Empty(t, warning(contract.LoadOverwrite, "a,b\nb,c"))
	require.Empty(t, warning("", "a,b\nb,d"))
	require.NotEmpty(t, warning("", "a,b\nb,c"))
	rollBack(t, g, empty)
	require.Empty(t, warning("", "a,b\nb,c"))
}
