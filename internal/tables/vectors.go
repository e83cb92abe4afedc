package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const vectorsSuffix = ".deletes.puffin"

// A vector's bitmap has a length and a magic number before it, and a checksum after.
const vectorHead, vectorTail = 8, 4

// Vector reports whether the file is a deletion vector. Several may share a Path.
func (f *File) Vector() bool { return f.Positional() && f.hasFormat(iceberg.PuffinFile) }

// Referent is the path of a vector's data file.
func (f *File) Referent() string { return orZero(f.Data.ReferencedDataFile()) }

// ID tells a file from every other of its snapshot. It is the Path of all but a vector.
func (f *File) ID() string {
	if !f.Vector() {
		return f.Path
	}
	return f.Path + offsetMark + strconv.FormatInt(orZero(f.Data.ContentOffset()), 10)
}

// offsetMark is in no path.
const offsetMark = "\x00"

// IsVectorID reports whether an ID is a vector's.
func IsVectorID(id string) bool { return strings.Contains(id, offsetMark) }

// OwnBytes is Bytes, but of a vector only its part of its file.
func (f *File) OwnBytes() int64 { return ownBytes(f.Data) }

func ownBytes(file iceberg.DataFile) int64 {
	if size := file.ContentSizeInBytes(); size != nil {
		return *size
	}
	return file.FileSizeBytes()
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

// checkVectors refuses a snapshot on whose vectors readers would disagree.
func (c *Contents) checkVectors() error {
	live, seen := ByPath(c.Fragments), map[string]bool{}
	for _, file := range c.Deletes {
		if !file.Vector() {
			continue
		}
		if seen[file.Referent()] && live[file.Referent()] != nil {
			return fault.Invalid("the data file %.100q has two deletion vectors", path.Base(file.Referent()))
		}
		seen[file.Referent()] = true
	}
	return nil
}

// readVector returns no entry for a vector that takes no row.
func (t *Table) readVector(ctx context.Context, f *File) (_ Positions, err error) {
	defer t.describe(&err, "a deletion vector")
	defer guard(&err)
	file, err := t.Files.Open(ctx, f.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	offset, size := orZero(f.Data.ContentOffset()), orZero(f.Data.ContentSizeInBytes())
	if f.Referent() == "" || offset < 0 || size < vectorHead+vectorTail || size > file.Size()-offset {
		return nil, damaged(fmt.Errorf("%s has no vector of %d bytes at %d", f.Path, size, offset))
	}
	blob := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(file, offset, size), blob); err != nil {
		return nil, err
	}
	// This checks the length, the checksum and the count. Its own bitmap could only be copied row by row.
	if _, err := dv.DeserializeDV(blob, f.Rows); err != nil {
		return nil, damaged(err)
	}
	rows := roaring64.New()
	if err := rows.UnmarshalBinary(blob[vectorHead : size-vectorTail]); err != nil {
		return nil, damaged(err)
	}
	if rows.GetCardinality() == 0 {
		return Positions{}, nil
	}
	return Positions{f.Referent(): rows}, nil
}

// writeVectors stages one Puffin file, with a vector for each of the paths.
func (t *Table) writeVectors(
	ctx context.Context, stage *Stage, like *File, paths []string, rows Positions,
) (entries []iceberg.DataFile, _ error) {
	file, err := stage.Create(ctx, t.Files, t.NewKey(DataFolder, vectorsSuffix))
	if err != nil {
		return nil, err
	}
	defer file.Abort()
	w, err := puffin.NewWriter(file)
	if err != nil {
		return nil, err
	}
	blobs := make([]puffin.BlobMetadata, len(paths))
	for i, path := range paths {
		if blobs[i], err = addVector(w, path, rows[path]); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(w.SetCreatedBy("graphkeep"), w.Finish()); err != nil {
		return nil, err
	}
	if err := file.Complete(); err != nil {
		return nil, err
	}
	for i, path := range paths {
		b, err := t.newEntry(like, iceberg.EntryContentPosDeletes, iceberg.PuffinFile, file, rows.Count(path))
		if err != nil {
			return nil, err
		}
		entry := b.ReferencedDataFile(path).ContentOffset(blobs[i].Offset).ContentSizeInBytes(blobs[i].Length).Build()
		stored, err := t.readVector(ctx, t.FileOf(entry))
		if err != nil {
			return nil, err
		}
		if stored[path] == nil || !stored[path].Equals(rows[path]) {
			return nil, unproven("a deletion vector does not hold its rows")
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func addVector(w *puffin.Writer, path string, rows *roaring64.Bitmap) (puffin.BlobMetadata, error) {
	bitmap := dv.NewRoaringPositionBitmap()
	for position := range roaring64.Values(rows) {
		bitmap.Set(position)
	}
	blob, err := dv.SerializeDV(bitmap)
	if err != nil {
		return puffin.BlobMetadata{}, fmt.Errorf("encode a deletion vector: %w", err)
	}
	return w.AddBlob(puffin.BlobMetadataInput{
		// The snapshot is not known yet, and readers take it from the manifest.
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{},
		Properties: map[string]string{
			"referenced-data-file": path, "cardinality": strconv.FormatUint(rows.GetCardinality(), 10),
		},
	}, blob)
}
