package manifestfile_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

func TestEveryFlippedBitAndEveryCutOfOurFilesIsFound(t *testing.T) {
	m := manifestOf(t, []iceberg.Type{iceberg.PrimitiveTypes.String}, []any{"a"}, []any{"b"})
	manifest, listed, err := m.Encode()
	require.NoError(t, err)
	list, err := manifestfile.EncodeList(snapshot, []iceberg.ManifestFile{listed, listed})
	require.NoError(t, err)

	check := func(file []byte, read func([]byte) error) {
		require.NoError(t, read(file))
		for at := range file {
			require.Error(t, read(file[:at]), "cut at %d", at)
			for bit := range 8 {
				flipped := slices.Clone(file)
				flipped[at] ^= 1 << bit
				require.Error(t, read(flipped), "bit %d of byte %d", bit, at)
			}
		}
	}
	check(manifest, func(file []byte) error {
		_, err := manifestfile.Read(listed, file)
		return err
	})
	check(list.File, func(file []byte) error {
		_, err := manifestfile.ReadList(file)
		return err
	})
}

func TestAnotherWritersManifestIsCheckedAgainstItsList(t *testing.T) {
	file, _ := byLibrary(t,
		manifestOf(t, []iceberg.Type{iceberg.PrimitiveTypes.Int64}, []any{int64(1)}, []any{int64(2)}))
	size := int64(len(file))
	for name, c := range map[string]struct {
		length, rows, deletedRows int64
		files                     int32
		refusal                   string
	}{
		"as it is":              {length: size, files: 2, rows: 2},
		"without counts":        {length: size, files: -1, rows: -1},
		"rows listed as gone":   {length: size, files: 2, deletedRows: 2},
		"of another length":     {length: size + 1, files: 2, rows: 2, refusal: "bytes"},
		"with a file too many":  {length: size, files: 1, rows: 2, refusal: "live entries"},
		"with a file too few":   {length: size, files: 3, rows: 2, refusal: "live entries"},
		"with other row counts": {length: size, files: 2, rows: 3, refusal: "live rows"},
	} {
		listed := iceberg.NewManifestFile(2, "m", c.length, 1, snapshot.ID).SequenceNum(9, 9).
			AddedFiles(c.files).AddedRows(c.rows).DeletedRows(c.deletedRows).Build()
		_, err := manifestfile.Read(listed, file)
		if c.refusal == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.refusal, name)
		}
	}
}

func TestADeleteManifestNeedsNoContentHeader(t *testing.T) {
	for _, spec := range []*iceberg.PartitionSpec{&plain, &partitioned} {
		b, err := iceberg.NewDataFileBuilder(*spec, iceberg.EntryContentPosDeletes, "d", iceberg.ParquetFile,
			map[int]any{1000: int64(1)}, nil, nil, 1, 1)
		require.NoError(t, err)
		file, list := byLibrary(t, manifestfile.Manifest{
			Location: "m", Spec: spec, Schema: schema, Content: iceberg.ManifestContentDeletes,
			Entries: []manifestfile.Entry{{Status: iceberg.EntryStatusADDED, Data: b.Build()}},
		})
		require.Contains(t, string(file), "\x0econtent\x0edeletes")
		listed, err := manifestfile.ReadList(list)
		require.NoError(t, err)
		decoded, err := manifestfile.Read(listed[0],
			bytes.Replace(file, []byte("\x0econtent"), []byte("\x0eignored"), 1))
		require.NoError(t, err)
		require.Equal(t, iceberg.EntryContentPosDeletes, decoded.Entries[0].Data.ContentType())
	}
}
