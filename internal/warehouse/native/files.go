package native

import (
	"context"
	"io/fs"
	"path"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// allTables holds the directories of a graph's tables.
const allTables = "tables"

// Directory is where a table's new files go, whatever location its metadata gives.
func Directory(tableUUID string) string { return allTables + "/" + tableUUID }

// KeyOf returns the key in g's store of a location that Iceberg metadata names.
// It goes by the graph's lifetime, which is unique, and not by the root's own
// path, so a root that was moved still finds its files.
func KeyOf(g *graph.Graph, location string) (key string, inside bool) {
	_, key, inside = strings.Cut(location, "/"+graph.Prefix(g.Lifetime))
	return key, inside && fs.ValidPath(key)
}

// OwnerOf returns the UUID of the table in whose directory an object is, and nothing if it is in none.
func OwnerOf(key string) string {
	below, found := strings.CutPrefix(key, allTables+"/")
	if !found {
		return ""
	}
	owner, _, _ := strings.Cut(below, "/")
	return owner
}

// folderProperties are the table properties that move a folder.
var folderProperties = map[tables.Folder]string{
	tables.DataFolder: table.WriteDataPathKey, tables.MetadataFolder: table.WriteMetadataPathKey,
}

// files is one table's part of a graph, and the places outside it that the table may read.
type files struct {
	graph *graph.Graph
	// own is the prefix of the keys of the only objects of the graph that the table may name.
	own string
	// declared says that no client writes the table, so its paths need no look at the disk.
	declared bool
	// folders holds the keys of the folders that the table's properties have moved.
	folders map[tables.Folder]string
}

func newFiles(g *graph.Graph, metadata table.Metadata, declared bool) *files {
	f := &files{graph: g, own: Directory(metadata.TableUUID().String()) + "/", declared: declared}
	f.folders = map[tables.Folder]string{}
	properties := metadata.Properties()
	for folder, property := range folderProperties {
		// Nothing is written outside the root, since no cleanup would ever find it there.
		key, inside := KeyOf(g, strings.TrimRight(properties[property], "/"))
		if inside && strings.HasPrefix(key+"/", f.own) {
			f.folders[folder] = key
		}
	}
	return f
}

// resolve finds the store that holds a location, if the table may read it.
func (f *files) resolve(location string) (storage.Store, string, error) {
	if key, inside := KeyOf(f.graph, location); inside && f.declared && strings.HasPrefix(key, f.own) {
		return f.graph.Store, key, nil
	}
	store, key, err := locate(f.graph, f.own, location)
	return store, key, refuse("a file that the table names", location, err)
}

func (f *files) Read(ctx context.Context, location string) ([]byte, error) {
	store, key, err := f.resolve(location)
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, key)
}

func (f *files) Open(ctx context.Context, location string) (storage.Reader, error) {
	store, key, err := f.resolve(location)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, key)
}

func (f *files) Key(folder tables.Folder, name string) string {
	if moved, found := f.folders[folder]; found {
		return path.Join(moved, name)
	}
	return path.Join(f.own, string(folder), name)
}

func (f *files) Location(key string) string { return f.graph.Store.Location(key) }

func (f *files) Create(ctx context.Context, key string) (storage.Writer, error) {
	if len(f.folders) > 0 {
		// A client chose the folder, and may have made a link of it.
		if _, _, err := f.resolve(f.Location(key)); err != nil {
			return nil, err
		}
	}
	return f.graph.Store.Create(ctx, key)
}

func (f *files) Moved(location string) (now string, moved bool) {
	key, inside := KeyOf(f.graph, location)
	now = f.Location(key)
	return now, inside && storage.Respell(location) != now
}
