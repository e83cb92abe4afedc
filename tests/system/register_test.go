package system

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// formerCatalog holds one table, in memory.
type formerCatalog struct {
	table.CatalogIO
	metadata table.Metadata
}

func (c *formerCatalog) CommitTable(
	_ context.Context, _ table.Identifier, _ []table.Requirement, updates []table.Update,
) (_ table.Metadata, _ string, err error) {
	c.metadata, err = table.UpdateTableMetadata(c.metadata, updates, "")
	return c.metadata, "", err
}

// formerTable writes a table of three appends in a directory, and returns its metadata file.
func formerTable(t *testing.T, home string, props iceberg.Properties) string {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "k", Type: iceberg.PrimitiveTypes.Int64})
	metadata, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, home, props)
	require.NoError(t, err)
	local := func(context.Context) (icebergio.IO, error) { return icebergio.LocalFS{}, nil }
	former := table.New(table.Identifier{"db", "t"}, metadata, "", local, &formerCatalog{metadata: metadata})
	form, err := table.SchemaToArrowSchema(schema, nil, false, false)
	require.NoError(t, err)
	rows, err := array.TableFromJSON(memory.DefaultAllocator, form, []string{`[{"k":1}]`})
	require.NoError(t, err)
	for range 3 {
		former, err = former.AppendTable(t.Context(), rows, 1, nil)
		require.NoError(t, err)
	}
	text, err := json.Marshal(former.Metadata())
	require.NoError(t, err)
	return writeFile(t, home+"/metadata", "v3.metadata.json", string(text))
}

func TestARegisteredTableIsKeptByItsOwnRetention(t *testing.T) {
	t.Parallel()
	for _, through := range []string{"a root", "a server"} {
		t.Run(through, func(t *testing.T) {
			t.Parallel()
			root, lake := newRoot(t, 1), t.TempDir()
			settings := []string{"GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES=" + lake}
			sh := shell{t: t, env: settings}.with("GRAPHKEEP_TARGET=" + root)
			cleanUp := func(flags ...string) contract.Outcome {
				args := append([]string{"cleanup"}, flags...)
				if through == "a root" {
					return runJSON[contract.DirectResult](sh, args...).Outcome
				}
				return runJSON[contract.OperationEnvelope](sh, args...).Operation.Outcome
			}
			writer := sh
			if through == "a server" {
				sh = shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + serveRoot(t, root, settings).API)
				writer = sh.as("writer")
			}

			elsewhere, commits := t.TempDir(), sh.run("log")
			barred := writer.try("register", "--table", "no.orders", formerTable(t, elsewhere, nil))
			require.Equal(t, 1, barred.code)
			require.Regexp(t, "set GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES to .* such as "+elsewhere+",", barred.stderr)
			require.Equal(t, commits, sh.run("log"), "no namespace is left behind")
			require.Equal(t, 64, writer.try("register", "--table", "orders", "file").code)

			file := formerTable(t, lake+"/orders", iceberg.Properties{"graphkeep.delete-outside": "true"})
			here, err := os.Getwd()
			require.NoError(t, err)
			relative, err := filepath.Rel(here, file)
			require.NoError(t, err)
			done := writer.try("register", "--json", "--table", "my shop.a+b.orders", relative)
			require.Zero(t, done.code, done.stderr)
			require.Contains(t, done.stderr, "must no longer be used")
			result := parse[map[string]string](t, done.stdout)
			require.Equal(t, "my shop.a+b:orders", result["type_key"])
			require.FileExists(t, result["metadata_location"])
			taken := writer.try("register", "--json", "--table", "my shop.a+b:orders", "file://"+file)
			require.Equal(t, contract.CodeConflict, parse[contract.Error](t, taken.stdout).Code)
			require.NotContains(t, taken.stderr, "Exception")

			untouched := formerTable(t, lake+"/events", nil)
			require.Contains(t, writer.run("register", "--table", "db.events", untouched), "registered db:events")
			sh.run("optimize")
			require.Empty(t, cleanUp("--keep", "10", "--confirm").Tables)

			flags := []string{"--keep", "1", "--retain-last", "2", "--orphans", "--tables", "*.orders"}
			require.Regexp(t, `orders +would change +2 `, sh.run(append([]string{"cleanup"}, flags...)...))
			outcome := cleanUp(append(flags, "--confirm")...)
			require.Len(t, outcome.Tables, 1)
			require.EqualValues(t, 2, *outcome.Tables[0].SnapshotsExpired)

			require.Len(t, cleanUp("--keep", "1", "--confirm").Tables, 2)
			left, err := filepath.Glob(lake + "/orders/*/*")
			require.NoError(t, err)
			require.Equal(t, []string{file}, left)
			left, err = filepath.Glob(lake + "/events/data/*.parquet")
			require.NoError(t, err)
			require.Len(t, left, 3)
			sh.run("verify", "--deep")
		})
	}
}
