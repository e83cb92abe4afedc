package tables

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A sort stages a file that gives each row's new place, in the order in which the rows were read. With it, a delete that
// lands during the sort is carried over. It is blocks of placesPerBlock numbers of four bytes, each with its checksum.

const (
	placesPerBlock = 1024
	placeBytes     = 4
	// MaxSortedRows is the most rows of a sort whose places are kept.
	MaxSortedRows = 1 << 27
)

// PlacesBytes is the memory that the places of a sort take. It is 0 if they are too many to keep.
func PlacesBytes(rows int64) int64 {
	if rows > MaxSortedRows || rows*placeBytes > budget.Bytes()/4 {
		return 0
	}
	return rows * placeBytes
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
		if _, err := file.Write(binary.LittleEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded))); err != nil {
			return "", err
		}
	}
	return file.Key, file.Complete()
}

// MoveRows replaces the numbers of some rows that a sort read, which ascend, with their new places.
func (t *Table) MoveRows(ctx context.Context, placesKey string, rows []int64) (err error) {
	defer t.describe(&err, "a sort's new places")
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
	places, sum := block[:len(block)-crc32.Size], block[len(block)-crc32.Size:]
	if crc32.ChecksumIEEE(places) != binary.LittleEndian.Uint32(sum) {
		return nil, damaged(fmt.Errorf("block %d of a sort's places fails its checksum", number))
	}
	return places, nil
}
