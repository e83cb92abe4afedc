package tables

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// everywhere is the scope of the equality deletes of an unpartitioned spec.
var everywhere = Partition{Spec: -1}

// Equality is a set of equality delete files. Each takes the rows that equal one
// of its own in its key columns, from the strictly older fragments of its scope.
type Equality struct {
	Files []*File

	table  *Table
	scopes map[Partition][]*File
	newest map[Partition]int64
}

// Equality picks the equality delete files from files. It reads nothing.
func (t *Table) Equality(files []*File) *Equality {
	e := &Equality{table: t, scopes: map[Partition][]*File{}, newest: map[Partition]int64{}}
	for _, file := range files {
		if file.Data.ContentType() != iceberg.EntryContentEqDeletes {
			continue
		}
		scope := file.Partition
		if spec := t.Metadata.PartitionSpecByID(scope.Spec); spec != nil && spec.IsUnpartitioned() {
			scope = everywhere
		}
		e.Files = append(e.Files, file)
		e.scopes[scope] = append(e.scopes[scope], file)
		e.newest[scope] = max(e.newest[scope], file.Sequence)
	}
	return e
}

// MayApply reports whether a fragment is subject to one of the files.
func (e *Equality) MayApply(fragment *File) bool {
	return fragment.Sequence < max(e.newest[everywhere], e.newest[fragment.Partition])
}

// For returns the files in whose scopes some fragments are, if one may apply.
func (e *Equality) For(fragments []*File) (files []*File) {
	taken := map[Partition]bool{}
	for _, fragment := range fragments {
		for _, scope := range []Partition{everywhere, fragment.Partition} {
			if !taken[scope] && e.MayApply(fragment) {
				files, taken[scope] = append(files, e.scopes[scope]...), true
			}
		}
	}
	return files
}

// Dangling returns the files that apply to none of some fragments.
func (e *Equality) Dangling(fragments []*File) (dangling []*File) {
	oldest := map[Partition]int64{}
	for _, fragment := range fragments {
		for _, scope := range []Partition{everywhere, fragment.Partition} {
			if sequence, seen := oldest[scope]; !seen || fragment.Sequence < sequence {
				oldest[scope] = fragment.Sequence
			}
		}
	}
	for scope, files := range e.scopes {
		sequence, inhabited := oldest[scope]
		for _, file := range files {
			if !inhabited || file.Sequence <= sequence {
				dangling = append(dangling, file)
			}
		}
	}
	return dangling
}

// Match returns the rows that the files take from fragments of one partition.
// It reads only key columns.
func (e *Equality) Match(ctx context.Context, fragments []*File) (Positions, error) {
	matched := Positions{}
	fragments = slices.DeleteFunc(slices.Clone(fragments), func(f *File) bool { return !e.MayApply(f) })
	if len(fragments) == 0 {
		return matched, nil
	}
	sets, err := e.load(ctx, fragments[0].Partition)
	if errors.Is(err, errManyKeys) {
		return e.matchSorted(ctx, fragments)
	}
	if err != nil {
		return nil, err
	}
	fragments = slices.DeleteFunc(fragments, func(f *File) bool {
		return !slices.ContainsFunc(sets, func(set *keySet) bool { return set.mayMatch(e.table, f) })
	})
	searching := make(chan struct{}, runtime.GOMAXPROCS(0))
	found, err := pipeline.Map(ctx, fragments, readers, func(ctx context.Context, f *File) (Positions, error) {
		s, err := e.table.fetch(ctx, f)
		if err != nil {
			return nil, err
		}
		// Many files are fetched at once, but each that is decoded takes a core and a batch of memory.
		searching <- struct{}{}
		defer func() { <-searching }()
		return e.search(ctx, s, sets)
	})
	for _, rows := range found {
		maps.Copy(matched, rows)
	}
	return matched, err
}

func (e *Equality) search(ctx context.Context, s source, sets []*keySet) (Positions, error) {
	matched := Positions{}
	for _, set := range sets {
		err := set.each(ctx, e.table, s, func(position int64, key []byte) error {
			if s.Sequence < set.newest[string(key)] {
				matched.Add(s.Path, position)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return matched, nil
}

// load goes through the cache, since task after task needs the same keys.
func (e *Equality) load(ctx context.Context, partition Partition) (all []*keySet, _ error) {
	t := e.table
	for _, files := range [][]*File{e.scopes[everywhere], e.scopes[partition]} {
		identity := sha256.New()
		for _, file := range files {
			_, _ = fmt.Fprintf(identity, "%q %d ", file.Path, file.Sequence) // a hash takes any bytes
		}
		key := t.CacheKey(fmt.Sprint("keys of schema ", t.schema.ID), string(identity.Sum(nil)))
		sets, err := cache.Load(t.Cache, key, func() ([]*keySet, int, error) { return t.readKeySets(ctx, files) })
		if err != nil {
			return nil, err
		}
		all = append(all, sets...)
	}
	return all, nil
}

// keyEntryBytes is about what a map takes for each key, apart from the key's own bytes.
const keyEntryBytes = 56

// keySet is the rows of the delete files that share their key columns.
type keySet struct {
	schema  *iceberg.Schema
	columns []fieldPath
	files   []*File
	// newest gives the highest sequence number that deletes each key.
	newest map[string]int64
	// leading is the id of the first key column, and least and greatest are the ends of newest.
	leading         int
	least, greatest string
}

// mayMatch goes by a fragment's bounds of the first key column. Bounds say nothing of nulls and NaNs.
func (k *keySet) mayMatch(t *Table, fragment *File) bool {
	kind, _ := t.schema.FindTypeByID(k.leading)
	r := t.RangeOf(fragment, k.leading)
	floats := kind == iceberg.PrimitiveTypes.Float32 || kind == iceberg.PrimitiveTypes.Float64
	if !r.Known() || floats || t.fromFirstRelease(fragment) || !strings.HasPrefix(k.least, "\x01") {
		return true
	}
	// A key goes on with its other columns, and no value's key is a prefix of another's.
	least, greatest := k.least[1:], k.greatest[1:]
	return greatest >= string(r.Lower) && (least <= string(r.Upper) || strings.HasPrefix(least, string(r.Upper)))
}

// keySets groups delete files by their key columns. It reads nothing.
func (t *Table) keySets(files []*File) (sets []*keySet, err error) {
	byColumns := map[string]*keySet{}
	for _, file := range files {
		ids := slices.Sorted(slices.Values(file.Data.EqualityFieldIDs()))
		set := byColumns[fmt.Sprint(ids)]
		if set == nil {
			if set, err = t.newKeySet(ids); err != nil {
				return nil, err
			}
			sets, byColumns[fmt.Sprint(ids)] = append(sets, set), set
		}
		set.files = append(set.files, file)
	}
	return sets, nil
}

// readKeySets returns the keys of delete files and the memory that they take, or errManyKeys.
func (t *Table) readKeySets(ctx context.Context, files []*File) (sets []*keySet, size int, err error) {
	if sets, err = t.keySets(files); err != nil {
		return nil, 0, err
	}
	limit := int(keyBytes())
	for _, set := range sets {
		err := set.eachOf(ctx, t, set.files, func(file int, _ int64, key []byte) error {
			newest, known := set.newest[string(key)]
			set.newest[string(key)] = max(newest, set.files[file].Sequence)
			if set.least == "" || string(key) < set.least {
				set.least = string(key)
			}
			if string(key) > set.greatest {
				set.greatest = string(key)
			}
			if !known {
				size += len(key) + keyEntryBytes
			}
			if size > limit {
				return errManyKeys
			}
			return nil
		})
		if err != nil {
			return nil, 0, err
		}
	}
	return sets, size, nil
}

// newKeySet takes each column from the newest schema that has it: a delete
// still applies by a column that was dropped since.
func (t *Table) newKeySet(ids []int) (*keySet, error) {
	if len(ids) == 0 {
		return nil, fault.Invalid("an equality delete file names no key column")
	}
	var fields []iceberg.NestedField
	for _, id := range ids {
		schema := t.schemaWith(id)
		path := pathTo(schema.Fields(), id)
		if path == nil {
			return nil, fault.Invalid("an equality delete file has the key column %d, "+
				"which is no primitive column of the table", id)
		}
		fields = graft(fields, schema.Fields(), path)
	}
	set := &keySet{schema: iceberg.NewSchema(0, fields...), newest: map[string]int64{}, leading: ids[0]}
	for _, id := range ids {
		set.columns = append(set.columns, pathTo(fields, id))
	}
	return set, nil
}

// graft adds to fields the one that path leads to in from, with the structs around it.
func graft(fields, from []iceberg.NestedField, path fieldPath) []iceberg.NestedField {
	field := from[path[0]]
	at := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == field.ID })
	if at < 0 {
		// A dropped column may share its name with a later one.
		name := field.Name + "#" + strconv.Itoa(field.ID)
		at = len(fields)
		fields = append(fields, iceberg.NestedField{ID: field.ID, Name: name, Type: &iceberg.StructType{}})
	}
	if len(path) == 1 {
		fields[at].Type = field.Type
	} else {
		grafted := fields[at].Type.(*iceberg.StructType).FieldList
		inner := graft(grafted, field.Type.(*iceberg.StructType).FieldList, path[1:])
		fields[at].Type = &iceberg.StructType{FieldList: inner}
	}
	return fields
}

// eachOf is each for several files. It tells visit the index of the file.
func (k *keySet) eachOf(
	ctx context.Context, t *Table, files []*File, visit func(file int, position int64, key []byte) error,
) error {
	file := 0
	for s, err := range t.sources(ctx, files) {
		if err != nil {
			return err
		}
		err = k.each(ctx, t, s, func(position int64, key []byte) error { return visit(file, position, key) })
		if err != nil {
			return err
		}
		file++
	}
	return nil
}

// each calls visit with the key of every row of a file. A null equals a null.
func (k *keySet) each(ctx context.Context, t *Table, s source, visit func(position int64, key []byte) error) error {
	var key []byte
	return t.read(ctx, s, k.schema, func(first int64, batch arrow.RecordBatch) error {
		for row := range int(batch.NumRows()) {
			key = key[:0]
			for _, column := range k.columns {
				if holder := column.holder(batch, row); holder == nil {
					key = append(key, 0)
				} else {
					key = appendKeyAt(append(key, 1), holder, row)
				}
			}
			if err := visit(first+int64(row), key); err != nil {
				return err
			}
		}
		return nil
	})
}
