package tables

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/budget/spill"
)

// errManyKeys means that the keys of some equality delete files do not fit in memory.
var errManyKeys = errors.New("too many equality keys to hold")

// keyBytes bounds the equality keys that are in memory, of one scope or in one sort.
func keyBytes() int64 { return budget.Fit(128 << 20) }

// matchSorted is Match for any number of keys. It sorts them together with those of the fragments' rows.
func (e *Equality) matchSorted(ctx context.Context, fragments []*File) (Positions, error) {
	sets, err := e.table.keySets(e.For(fragments))
	if err != nil {
		return nil, err
	}
	matched := Positions{}
	for _, set := range sets {
		if err := set.matchSorted(ctx, e.table, fragments, matched); err != nil {
			return nil, err
		}
	}
	return matched, nil
}

// matchSorted numbers a row by its position, and a delete by the complement of its sequence number,
// which is negative. So the first record of a key is its newest delete, if it has one.
func (k *keySet) matchSorted(ctx context.Context, t *Table, fragments []*File, matched Positions) error {
	sorter := spill.NewSorter(keyBytes())
	defer sorter.Close()
	err := k.eachOf(ctx, t, k.files, func(file int, _ int64, key []byte) error {
		return sorter.Add(spill.Record{Key: key, Number: ^k.files[file].Sequence})
	})
	if err != nil {
		return err
	}
	var which []byte
	err = k.eachOf(ctx, t, fragments, func(fragment int, position int64, key []byte) error {
		which = binary.AppendUvarint(which[:0], uint64(fragment))
		return sorter.Add(spill.Record{Key: key, Number: position, Value: which})
	})
	if err != nil {
		return err
	}
	var key []byte
	var newest int64
	return sorter.Drain(ctx, func(r spill.Record) error {
		if !bytes.Equal(r.Key, key) {
			key = append(key[:0], r.Key...)
			newest = ^r.Number
		}
		if r.Number < 0 {
			return nil
		}
		index, _ := binary.Uvarint(r.Value)
		if fragment := fragments[index]; fragment.Sequence < newest {
			matched.Add(fragment.Path, r.Number)
		}
		return nil
	})
}
