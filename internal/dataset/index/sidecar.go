// Package index keeps the indexes of node and edge tables, and finds rows by them. An index is a
// set of sidecars: files that are each derived from one data file. A data file never changes, so
// its sidecar cannot go stale; one without a readable sidecar is scanned.
package index

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/dataset/index/keyfile"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Kind is a sort of sidecar.
type Kind string

// The kinds of sidecar.
const (
	// Keys maps an id to its row.
	Keys Kind = "keys"
	// Adjacency maps each end of an edge to its row and its other end.
	Adjacency Kind = "adjacency"
)

// Kinds lists them all.
var Kinds = []Kind{Keys, Adjacency}

// The first byte of an adjacency key says which end of the edge the rest is.
const (
	fromEnd = ">"
	toEnd   = "<"
)

// ErrTooLarge means that a sidecar would pass the limit given for it.
var ErrTooLarge = errors.New("the sidecar is over its limit")

// Sidecar is a staged sidecar.
type Sidecar struct {
	Kind     Kind   `json:"kind"`
	Fragment string `json:"fragment"`
	Key      string `json:"key"`
	Bytes    int64  `json:"bytes"`
}

// property is the table property that holds the key of a fragment's sidecar.
func (k Kind) property(fragment string) string { return k.prefix() + path.Base(fragment) }

func (k Kind) prefix() string { return "graphkeep." + string(k) + "." }

func (k Kind) subject(fragment *tables.File) string {
	return fmt.Sprintf("%s of the %d rows of %s", k, fragment.Rows, path.Base(fragment.Path))
}

// Kept reports whether a table's fragments should have this kind of sidecar.
func (k Kind) Kept(t *tables.Table) bool { return slices.Contains(t.Indexes, string(k)) }

// Lacks reports whether a fragment should have this kind of sidecar and has none.
func (k Kind) Lacks(t *tables.Table, fragment *tables.File) bool {
	return k.Kept(t) && t.Properties()[k.property(fragment.Path)] == ""
}

// Properties returns the names of the table properties that hold the keys of this kind's sidecars.
func (k Kind) Properties(t *tables.Table) (names []string) {
	for name := range t.Properties() {
		// Any client can set properties of a table that is not private.
		if t.Private && strings.HasPrefix(name, k.prefix()) {
			names = append(names, name)
		}
	}
	return names
}

// SidecarsOf returns those of a fragment's sidecars, in the properties of an earlier state, that t still keeps.
func SidecarsOf(t *tables.Table, properties iceberg.Properties, fragment string) (sidecars []Sidecar) {
	for _, kind := range Kinds {
		if key := properties[kind.property(fragment)]; key != "" && kind.Kept(t) {
			sidecars = append(sidecars, Sidecar{Kind: kind, Fragment: fragment, Key: key})
		}
	}
	return sidecars
}

// Record makes a change forget the sidecars of the files that it removes, and name some new ones.
func Record(t *tables.Table, change *tables.Change, added []Sidecar) {
	for removed := range change.Remove {
		for _, kind := range Kinds {
			if name := kind.property(removed); t.Private && t.Properties()[name] != "" {
				change.Unset = append(change.Unset, name)
			}
		}
	}
	for _, sidecar := range added {
		if change.Set == nil {
			change.Set = iceberg.Properties{}
		}
		change.Set[sidecar.Kind.property(sidecar.Fragment)] = sidecar.Key
	}
}

// read calls visit with the key columns of each row of a fragment: the id,
// or for Adjacency the two ends. The strings are valid during the call.
func (k Kind) read(
	ctx context.Context, t *tables.Table, fragment *tables.File, visit func(row int64, first, second string) error,
) error {
	fields := []iceberg.NestedField{t.Schema().Field(0)}
	if k == Adjacency {
		fields = []iceberg.NestedField{t.Schema().Field(1), t.Schema().Field(2)}
	}
	return t.ReadColumns(ctx, fragment, iceberg.NewSchema(0, fields...), func(start int64, batch arrow.RecordBatch) error {
		first, second := batch.Column(0).(*array.String), batch.Column(len(fields)-1).(*array.String)
		for i := range first.Len() {
			if err := visit(start+int64(i), first.Value(i), second.Value(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Write stages a fragment's sidecar of at most limit bytes.
func (k Kind) Write(ctx context.Context, t *tables.Table, stage *tables.Stage, fragment *tables.File, limit int64) (_ Sidecar, err error) {
	keys := keyfile.NewBuilder()
	defer keys.Close()
	err = k.read(ctx, t, fragment, func(row int64, first, second string) error {
		if k == Keys {
			return keys.Add("", first, row, "")
		}
		if err := keys.Add(fromEnd, first, row, second); err != nil {
			return err
		}
		return keys.Add(toEnd, second, row, first)
	})
	if err != nil {
		return Sidecar{}, err
	}

	out, err := stage.Create(ctx, t.Files, t.NewKey(tables.DerivedFolder, "."+string(k)))
	if err != nil {
		return Sidecar{}, err
	}
	defer out.Abort()
	if err := keys.Write(ctx, limited{out, limit}, k.subject(fragment)); err != nil {
		return Sidecar{}, err
	}
	return Sidecar{Kind: k, Fragment: fragment.Path, Key: out.Key, Bytes: out.Size}, out.Complete()
}

type limited struct {
	file  *tables.StagedFile
	limit int64
}

func (l limited) Write(p []byte) (int, error) {
	if l.file.Size+int64(len(p)) > l.limit {
		return 0, ErrTooLarge
	}
	return l.file.Write(p)
}

// consult looks sorted keys up in a fragment's sidecar. If that is missing or
// damaged it returns false, and the caller scans the fragment.
func (k Kind) consult(ctx context.Context, t *tables.Table, fragment *tables.File, keys []string) (matches []keyfile.Match, ok bool) {
	ok = k.open(ctx, t, fragment, func(file storage.Reader) (err error) {
		matches, err = keyfile.Find(file, file.Size(), k.subject(fragment), keys)
		return err
	})
	return matches, ok
}

// Intact reads a fragment's sidecar whole, and reports whether lookups can use it.
func (k Kind) Intact(ctx context.Context, t *tables.Table, fragment *tables.File) bool {
	return k.open(ctx, t, fragment, func(file storage.Reader) error {
		return keyfile.Check(file, file.Size(), k.subject(fragment))
	})
}

func (k Kind) open(ctx context.Context, t *tables.Table, fragment *tables.File, read func(storage.Reader) error) bool {
	key := t.Properties()[k.property(fragment.Path)]
	if key == "" {
		return false
	}
	file, err := t.Files.Open(ctx, t.Files.Location(key))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return read(file) == nil
}
