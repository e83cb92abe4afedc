package tables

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
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/keyfile"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// SidecarKind is a sort of file derived from one fragment of a declared table.
// A fragment never changes, so its sidecar cannot go stale; a fragment without
// a readable one is scanned.
type SidecarKind string

// The kinds of sidecar.
const (
	// KeyIndex maps an id to its row.
	KeyIndex SidecarKind = "keys"
	// Adjacency maps each end of an edge to its row and its other end.
	Adjacency SidecarKind = "adjacency"
)

// The first byte of an adjacency key says which end of the edge the rest is.
const (
	fromEnd = ">"
	toEnd   = "<"
)

// ErrTooLarge means that a sidecar would pass the limit given for it.
var ErrTooLarge = errors.New("the sidecar is over its limit")

// Sidecar is a staged sidecar.
type Sidecar struct {
	Kind     SidecarKind `json:"kind"`
	Fragment string      `json:"fragment"`
	Key      string      `json:"key"`
	Bytes    int64       `json:"bytes"`
}

// property is the table property that holds the key of a fragment's sidecar.
func (k SidecarKind) property(fragment string) string { return k.prefix() + path.Base(fragment) }

func (k SidecarKind) prefix() string { return "graphkeep." + string(k) + "." }

func (k SidecarKind) subject(fragment *File) string {
	return fmt.Sprintf("%s of the %d rows of %s", k, fragment.Rows, path.Base(fragment.Path))
}

// Keeps reports whether the table's fragments should have a kind of sidecar.
func (t *Table) Keeps(kind SidecarKind) bool {
	return t.Type != nil && (kind == KeyIndex && t.Type.Indexed || kind == Adjacency && t.Type.IsEdge())
}

// Lacks reports whether a fragment should have a sidecar and has none.
func (t *Table) Lacks(kind SidecarKind, fragment *File) bool {
	return t.Keeps(kind) && t.props[kind.property(fragment.Path)] == ""
}

func (t *Table) sidecarProperties(kinds ...SidecarKind) []string {
	var names []string
	for name := range t.props {
		if t.Type != nil && slices.ContainsFunc(kinds, func(k SidecarKind) bool { return strings.HasPrefix(name, k.prefix()) }) {
			names = append(names, name)
		}
	}
	return names
}

// recordSidecars leaves the table naming the sidecars of its live fragments only.
func (t *Table) recordSidecars(builder *table.MetadataBuilder, contents *Contents, added []Sidecar) error {
	recorded := t.sidecarProperties(KeyIndex, Adjacency)
	if len(recorded)+len(added) == 0 {
		return nil
	}
	live := map[string]bool{}
	for _, fragment := range contents.Fragments {
		live[KeyIndex.property(fragment.Path)] = t.Keeps(KeyIndex)
		live[Adjacency.property(fragment.Path)] = t.Keeps(Adjacency)
	}
	set := iceberg.Properties{}
	for _, sidecar := range added {
		if name := sidecar.Kind.property(sidecar.Fragment); live[name] {
			set[name] = sidecar.Key
		}
	}
	dead := slices.DeleteFunc(recorded, func(name string) bool { return live[name] })
	if err := errors.Join(builder.RemoveProperties(dead), builder.SetProperties(set)); err != nil {
		return fmt.Errorf("record sidecars: %w", err)
	}
	return nil
}

// readKeys calls visit with the key columns of each row of a fragment: the id,
// or for Adjacency the two ends. The strings are valid during the call.
func (t *Table) readKeys(ctx context.Context, s source, kind SidecarKind, visit func(row int64, first, second string)) error {
	fields := []iceberg.NestedField{t.schema.Field(0)}
	if kind == Adjacency {
		fields = []iceberg.NestedField{t.schema.Field(1), t.schema.Field(2)}
	}
	return t.read(ctx, s, iceberg.NewSchema(0, fields...), func(start int64, batch arrow.RecordBatch) error {
		first, second := batch.Column(0).(*array.String), batch.Column(len(fields)-1).(*array.String)
		for i := range first.Len() {
			visit(start+int64(i), first.Value(i), second.Value(i))
		}
		return nil
	})
}

// WriteSidecar stages a fragment's sidecar of at most limit bytes.
func (t *Table) WriteSidecar(ctx context.Context, stage *Stage, kind SidecarKind, data iceberg.DataFile, limit int64) (Sidecar, error) {
	fragment := t.newFile(data, 0, 0, 0, 0)
	s, err := t.fetch(ctx, fragment)
	if err != nil {
		return Sidecar{}, err
	}
	var keys *keyfile.Builder
	if kind == KeyIndex {
		keys = keyfile.NewBuilder(fragment.Rows)
		err = t.readKeys(ctx, s, kind, func(row int64, id, _ string) { keys.Add("", id, row, "") })
	} else {
		keys = keyfile.NewBuilder(2 * fragment.Rows)
		err = t.readKeys(ctx, s, kind, func(row int64, from, to string) {
			keys.Add(fromEnd, from, row, to)
			keys.Add(toEnd, to, row, from)
		})
	}
	if err != nil {
		return Sidecar{}, err
	}

	sidecar := Sidecar{Kind: kind, Fragment: fragment.Path, Key: newKey(t.uuid, "derived", "."+string(kind))}
	out, err := stage.create(ctx, sidecar.Key)
	if err != nil {
		return Sidecar{}, err
	}
	defer out.file.Abort()
	if err := keys.Write(limited{out, limit}, kind.subject(fragment)); err != nil {
		return Sidecar{}, err
	}
	sidecar.Bytes = out.size
	return sidecar, out.complete()
}

type limited struct {
	sink  *sink
	limit int64
}

func (l limited) Write(p []byte) (int, error) {
	if l.sink.size+int64(len(p)) > l.limit {
		return 0, ErrTooLarge
	}
	return l.sink.Write(p)
}

// consult looks sorted keys up in a fragment's sidecar. If that is missing or
// damaged it returns false, and the caller scans the fragment.
func (t *Table) consult(ctx context.Context, kind SidecarKind, fragment *File, keys []string) (matches []keyfile.Match, ok bool) {
	ok = t.readSidecar(ctx, kind, fragment, func(file storage.Reader) (err error) {
		matches, err = keyfile.Find(file, file.Size(), kind.subject(fragment), keys)
		return err
	})
	return matches, ok
}

// Intact reads a fragment's sidecar whole, and reports whether lookups can use it.
func (t *Table) Intact(ctx context.Context, kind SidecarKind, fragment *File) bool {
	return t.readSidecar(ctx, kind, fragment, func(file storage.Reader) error {
		return keyfile.Check(file, file.Size(), kind.subject(fragment))
	})
}

func (t *Table) readSidecar(ctx context.Context, kind SidecarKind, fragment *File, read func(storage.Reader) error) bool {
	key := t.props[kind.property(fragment.Path)]
	if key == "" {
		return false
	}
	file, err := t.graph.Store.Open(ctx, key)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return read(file) == nil
}
