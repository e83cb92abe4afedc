package maintenance_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func (f *foreign) expectFailed(cause string) {
	f.t.Helper()
	before, outcome := f.metadataKey(), f.optimize()
	require.Equal(f.t, contract.TableFailed, outcome.Outcome)
	require.Contains(f.t, outcome.Detail, cause)
	require.Equal(f.t, before, f.metadataKey())
}

func editFile(t require.TestingT, path string, edit func([]byte) []byte) {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	content = edit(content)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func long(value int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(value)) }

func TestANewFileThatFailsItsCheckIsNotPublished(t *testing.T) {
	t.Parallel()
	// otherRows has the same counts and bounds as the rewrite, and sound checksums.
	otherRows := func(rows string) func(*foreign, []byte) []byte {
		return func(f *foreign, _ []byte) []byte { return parquetOf(f.t, batchOf(f.t, pairSchema, true, rows)) }
	}
	for name, c := range map[string]struct {
		spoil func(*foreign, []byte) []byte
		cause string
	}{
		"a changed value": {otherRows(`[{"k":1000},{"k":2001},{"k":3000}]`), "not the live rows"},
		"another order":   {otherRows(`[{"k":2000},{"k":1000},{"k":3000}]`), "not the live rows"},
		"a lost row":      {otherRows(`[{"k":1000},{"k":3000}]`), "not the live rows"},
		"a false bound": {func(_ *foreign, file []byte) []byte {
			file[bytes.LastIndex(file, long(3000))]--
			return file
		}, `bounds for column "k"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newForeign(t, pairSchema, nil)
			f.add(f.pairs(`[{"k":1000},{"k":2000}]`))
			f.add(f.pairs(`[{"k":3000}]`))
			f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
				err := do()
				if call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".data.parquet") {
					editFile(t, f.Faults.Location(call.Key), func(file []byte) []byte { return c.spoil(f, file) })
				}
				return err
			})
			f.expectFailed(c.cause)
		})
	}
}

func TestNoFileIsDroppedOnTheWordOfItsManifestEntry(t *testing.T) {
	t.Parallel()
	understated := func(f *foreign, rows int64) entry {
		e := f.pairs(`[{"k":1},{"k":2},{"k":3}]`)
		e.metrics = func(b *iceberg.DataFileBuilder) {
			// The builder takes no count under 1.
			reflect.ValueOf(b.Build()).Elem().FieldByName("RecordCount").SetInt(rows)
		}
		f.add(e)
		return e
	}
	for name, c := range map[string]struct {
		spoil func(*foreign)
		cause string
	}{
		"said to be empty": {func(f *foreign) { understated(f, 0) }, "holds 3 rows, and its manifest entry says 0"},
		"of unknown size":  {func(f *foreign) { understated(f, -1) }, "does not say how many rows"},
		"said to be wholly deleted": {func(f *foreign) {
			e := understated(f, 1)
			f.add(f.deletePositions(e, position{e.path, 0}))
		}, "holds 3 rows"},
		"with a delete past its count": {func(f *foreign) {
			e := understated(f, 2)
			f.add(f.deletePositions(e, position{e.path, 2}))
			f.add(f.deletePositions(e, position{e.path, 2}))
		}, "holds 3 rows"},
		"listed twice around a delete": {func(f *foreign) {
			e := f.pairs(`[{"k":1},{"k":2}]`)
			f.add(e)
			f.add(f.deleteKeys(`[{"k":1}]`))
			f.add(e)
		}, "twice"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newForeign(t, pairSchema, nil)
			c.spoil(f)
			f.expectFailed(c.cause)
		})
	}
}

func TestEveryReaderFindsAPageThatFailsItsChecksum(t *testing.T) {
	t.Parallel()
	flip := func(path string, value []byte) {
		editFile(t, path, func(file []byte) []byte {
			file[bytes.Index(file, value)] ^= 1
			return file
		})
	}
	for _, sorted := range []bool{false, true} {
		f := newForeign(t, pairSchema, iceberg.Properties{table.ParquetCompressionKey: "none"})
		f.add(f.pairs(`[{"k":1000}]`), f.pairs(`[{"k":2000},{"k":3000}]`))
		f.expectOptimized()
		flip(f.files()[0].FilePath(), long(2000))
		f.add(f.pairs(`[{"k":4}]`))
		if sorted {
			f.setOrder(table.SortField{SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		}
		f.expectFailed("checksum")
	}

	// A page this small is stored as it is, even under zstd.
	g := testkit.NewGraph(t, "nodes: {A: {properties: {v: string}}}")
	g.Load(0, `{"type":"A","id":"a","data":{"v":"qwertyuiop"}}`)
	g.Optimize()
	contents, err := g.HeadTable("node:A").Contents(t.Context())
	require.NoError(t, err)
	flip(contents.Fragments[0].Path, []byte("qwertyuiop"))
	_, err = dataset.Get(t.Context(), g.Graph, contract.GetRequest{Table: "node:A", ID: "a"})
	require.ErrorContains(t, err, "checksum")
	require.ErrorContains(t, dataset.Export(t.Context(), g.Graph, contract.ExportRequest{}, new(bytes.Buffer)), "checksum")
}

func TestAStoredTypeThatIcebergLacksIsNamed(t *testing.T) {
	t.Parallel()
	f := newForeign(t, iceberg.NewSchema(0, column(1, "half", iceberg.PrimitiveTypes.Float32)), nil)
	id := arrow.MetadataFrom(map[string]string{table.ArrowParquetFieldIDKey: "1"})
	halves := arrowRows(t, arrow.NewSchema([]arrow.Field{{Name: "half", Type: arrow.FixedWidthTypes.Float16, Metadata: id}}, nil), `[{"half":0.5}]`)
	f.add(f.write(halves, entry{}), f.write(halves, entry{}))
	f.expectFailed(`"half" as float16, which Iceberg does not read`)
}

func TestAnINT96OutOfRangeIsNamed(t *testing.T) {
	t.Parallel()
	f := newForeign(t, iceberg.NewSchema(0, column(1, "at", iceberg.PrimitiveTypes.Timestamp)), nil)
	id := arrow.MetadataFrom(map[string]string{table.ArrowParquetFieldIDKey: "1"})
	form := arrow.NewSchema([]arrow.Field{{Name: "at", Type: &arrow.TimestampType{Unit: arrow.Nanosecond}, Metadata: id}}, nil)
	var content bytes.Buffer
	w, err := pqarrow.NewFileWriter(form, &content, parquet.NewWriterProperties(), pqarrow.NewArrowWriterProperties(pqarrow.WithDeprecatedInt96Timestamps(true)))
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Write(arrowRows(t, form, `[{"at":"1970-01-01 00:00:00"}]`)), w.Close()))
	// Arrow cannot write the last day of 9999, which is a common stand-in for "never".
	day := func(julian uint32) []byte { return binary.LittleEndian.AppendUint32(nil, julian) }
	never := bytes.ReplaceAll(content.Bytes(), day(2_440_588), day(5_373_484))
	for range 2 {
		f.add(entry{path: f.put(".parquet", never), rows: 1, bytes: int64(content.Len())})
	}
	f.expectFailed("INT96 timestamp outside the years")
	require.Empty(t, f.verify(true), "the files are sound")
}
