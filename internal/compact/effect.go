package compact

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"sort"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Predict says what the plan would make of its table, from manifests alone.
func (p *Plan) Predict() *contract.TableEffect {
	effect := EffectOf(p.Table, p.order, p.contents.Fragments, p.kept)
	keptBytes := effect.BytesAfter
	effect.FilesAfter += p.Outputs()
	read := make([]float64, len(effect.Keys))
	for _, task := range p.Tasks {
		if task.Kind != Merge {
			continue
		}
		bytes := p.groupOf(false, task.Files...).bytes
		effect.BytesAfter += uint64(bytes)
		for i, id := range p.order.Keys() {
			share := pointShare(p.Table, task.Files, id)
			if task.Arrange != nil {
				share = math.Pow(float64(max(p.outputsOf(task), 1)), -1/float64(len(effect.Keys)))
			}
			read[i] += share * float64(bytes)
		}
	}
	for i := range effect.Keys {
		key := &effect.Keys[i]
		key.ReadAfter = rounded((key.ReadAfter*float64(keptBytes) + read[i]) / float64(max(effect.BytesAfter, 1)))
	}
	return effect
}

// EffectOf compares two sets of a table's data files.
func EffectOf(t *tables.Table, order tables.Order, before, after []*tables.File) *contract.TableEffect {
	effect := &contract.TableEffect{
		FilesBefore: uint64(len(before)), BytesBefore: uint64(Task{Files: before}.Bytes()),
		FilesAfter: uint64(len(after)), BytesAfter: uint64(Task{Files: after}.Bytes()),
	}
	for _, id := range order.Keys() {
		name, _ := t.Schema().FindColumnName(id)
		effect.Keys = append(effect.Keys, contract.KeyEffect{
			Column: name, ReadBefore: rounded(pointShare(t, before, id)), ReadAfter: rounded(pointShare(t, after, id)),
		})
	}
	return effect
}

func rounded(share float64) float64 { return math.Round(share*1e4) / 1e4 }

// pointShare is the share of some files' bytes that a filter for one value of a column must read, by their bounds.
// It is the mean over the middle values of the files, each weighed by its file's size.
func pointShare(t *tables.Table, files []*tables.File, id int) float64 {
	var lowers, uppers, middles []weighed
	var unbounded, bounded float64
	for _, file := range files {
		r, size := t.RangeOf(file, id), float64(file.Bytes)
		if !r.Known() {
			unbounded += size
			continue
		}
		bounded += size
		lowers, uppers = append(lowers, weighed{r.Lower, size}), append(uppers, weighed{r.Upper, size})
		middles = append(middles, weighed{middle(r), size})
	}
	if bounded == 0 {
		return min(unbounded, 1)
	}
	started, ended := cumulative(lowers), cumulative(uppers)
	var read float64
	for _, value := range middles {
		read += value.bytes / bounded * (started(value.key, 0) - ended(value.key, -1))
	}
	return min(max((read+unbounded)/(bounded+unbounded), 0), 1)
}

type weighed struct {
	key   []byte
	bytes float64
}

// cumulative returns a function that adds up the bytes of the keys whose comparison with one is at most a result.
func cumulative(keys []weighed) func(key []byte, most int) float64 {
	slices.SortFunc(keys, func(a, b weighed) int { return bytes.Compare(a.key, b.key) })
	sums := make([]float64, len(keys)+1)
	for i, k := range keys {
		sums[i+1] = sums[i] + k.bytes
	}
	return func(key []byte, most int) float64 {
		return sums[sort.Search(len(keys), func(i int) bool { return bytes.Compare(keys[i].key, key) > most })]
	}
}

// middle takes a range's keys for fractions in base 256.
func middle(r tables.Range) []byte {
	length := max(len(r.Lower), len(r.Upper))
	padded := func(key []byte) *big.Int {
		return new(big.Int).SetBytes(append(slices.Clone(key), make([]byte, length-len(key))...))
	}
	sum := padded(r.Lower)
	sum.Add(sum, padded(r.Upper))
	return sum.Rsh(sum, 1).FillBytes(make([]byte, length))
}
