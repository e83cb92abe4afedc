package tables

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A sort stages a file that gives each row's new place, in the order in which the rows were read. With it, a delete that
// lands during the sort is carried over. It is blocks of placesPerBlock numbers of four bytes, each with its checksum.
// A part also stages the numbers of the rows that it took, as a Roaring bitmap and its checksum.

const (
	placesPerBlock = 1024
	placeBytes     = 4
	// MaxSortedRows is the most rows of a sort, or of a part, whose places are ever kept.
	MaxSortedRows = 1 << 27
)

// PlacedRows is the most rows of a sort whose places this process keeps.
func PlacedRows() int64 { return min(MaxSortedRows, budget.Bytes()/4/placeBytes) }

// SortBytes is the memory that the places of one of a sort's parts take, and the sets of its rows.
func SortBytes(rows int64, parts int) int64 {
	if parts == 1 {
		return min(rows, PlacedRows()) * placeBytes
	}
	return min(rows*PartSpread/int64(parts), PlacedRows())*placeBytes + rows/4
}

func (t *Table) writePlaces(ctx context.Context, stage *Stage, places []uint32) (key string, _ error) {
	file, err := stage.Create(ctx, t.Files, t.NewKey(DerivedFolder, ".places"))
	if err != nil {
		return "", err
	}
	defer file.Abort()
	var encoded []byte
	for block := range slices.Chunk(places, placesPerBlock) {
		encoded = encoded[:0]
		for _, place := range block {
			encoded = binary.LittleEndian.AppendUint32(encoded, place)
		}
		if _, err := file.Write(withChecksum(encoded)); err != nil {
			return "", err
		}
	}
	return file.Key, file.Complete()
}

func (t *Table) writeTaken(ctx context.Context, stage *Stage, taken *roaring64.Bitmap) (key string, _ error) {
	taken.RunOptimize()
	encoded, err := taken.ToBytes()
	if err != nil {
		return "", fmt.Errorf("encode a set of rows: %w", err)
	}
	key = t.NewKey(DerivedFolder, ".taken")
	return key, stage.Write(ctx, t.Files, key, withChecksum(encoded))
}

func (t *Table) readTaken(ctx context.Context, part Sorted) (*roaring64.Bitmap, error) {
	taken := roaring64.New()
	if part.Taken == "" {
		taken.AddRange(0, uint64(part.Rows))
		return taken, nil
	}
	encoded, err := t.Files.Read(ctx, t.Files.Location(part.Taken))
	if err != nil {
		return nil, err
	}
	if encoded, err = withoutChecksum(encoded); err != nil {
		return nil, err
	}
	return taken, taken.UnmarshalBinary(encoded)
}

// MoveRows returns the places that some rows of a sort have, through all its parts, given their numbers.
func (t *Table) MoveRows(ctx context.Context, parts []Sorted, numbers *roaring64.Bitmap) (places []int64, err error) {
	defer t.describe(&err, "a sort's new places")
	var offset int64
	for _, part := range parts {
		if uint64(len(places)) == numbers.GetCardinality() {
			break
		}
		taken, err := t.readTaken(ctx, part)
		if err != nil {
			return nil, err
		}
		var rows []int64
		for number := range roaring64.Values(roaring64.And(numbers, taken)) {
			rows = append(rows, int64(taken.Rank(number))-1)
		}
		if err := t.lookUp(ctx, part.Places, rows); err != nil {
			return nil, err
		}
		for _, row := range rows {
			places = append(places, offset+row)
		}
		offset += part.Rows
	}
	if uint64(len(places)) != numbers.GetCardinality() {
		return nil, damaged(fmt.Errorf("%d rows have %d places", numbers.GetCardinality(), len(places)))
	}
	return places, nil
}

// lookUp replaces some of a part's rows, which ascend, with their places.
func (t *Table) lookUp(ctx context.Context, placesKey string, rows []int64) error {
	if len(rows) == 0 {
		return nil
	}
	file, err := t.Files.Open(ctx, t.Files.Location(placesKey))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // nothing was written
	var block []byte
	held := int64(-1)
	for i, row := range rows {
		if number := row / placesPerBlock; number != held {
			if block, err = readPlaces(file, number); err != nil {
				return err
			}
			held = number
		}
		at := row % placesPerBlock * placeBytes
		if at >= int64(len(block)) {
			return damaged(fmt.Errorf("%s has no place for row %d", placesKey, row))
		}
		rows[i] = int64(binary.LittleEndian.Uint32(block[at:]))
	}
	return nil
}

func readPlaces(file storage.Reader, number int64) ([]byte, error) {
	const blockBytes = placesPerBlock*placeBytes + crc32.Size
	start := number * blockBytes
	block := make([]byte, max(min(blockBytes, file.Size()-start), crc32.Size))
	if _, err := file.ReadAt(block, start); err != nil {
		return nil, err
	}
	return withoutChecksum(block)
}

func withChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func withoutChecksum(data []byte) ([]byte, error) {
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, damaged(errors.New("a checksum does not match"))
	}
	return data[:end], nil
}
