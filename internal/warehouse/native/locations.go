package native

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// barred says why a location may not be used. It reads as the end of "the file ...".
type barred string

func (b barred) Error() string { return string(b) }

const (
	notPlain    barred = "is not a plain absolute path or URL, free of empty, . and .. parts"
	notOwn      barred = "is in the root, but not in this table's own directory"
	notAllowed  barred = "is outside the table's own directory, and under no prefix in GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES"
	notRegular  barred = "is reached through a symbolic link, or is not a regular file"
	notHere     barred = "is spelt like a path in this graph, but the root is somewhere else"
	holdsOurOwn barred = "contains the root"
)

// refuse gives a barred location its public words, which never quote it.
func refuse(what, location string, err error) error {
	if why, ok := errors.AsType[barred](err); ok {
		return fault.Because(fault.Invalid("%s %s", what, why), fmt.Errorf("%w %q", tables.ErrBarred, location))
	}
	return err
}

func isPlain(location string) bool {
	rest, absolute := strings.CutPrefix(location, "/")
	// A file URL that is still one has a host, or too few slashes.
	if !absolute && !strings.HasPrefix(location, "file:") {
		_, rest, absolute = strings.Cut(location, "://")
	}
	return absolute && fs.ValidPath(rest) && !strings.ContainsRune(rest, 0)
}

// baseOf is what the locations of all a store's objects start with. It ends in a slash.
func baseOf(store storage.Store) string { return strings.TrimSuffix(store.Location("x"), "x") }

func rootOf(g *graph.Graph) string {
	return strings.TrimSuffix(baseOf(g.Store), graph.Prefix(g.Lifetime))
}

// locate finds the store that holds a location which a client chose. In the graph
// it must be under the key prefix own; elsewhere, under an allowed prefix and clear of the root.
func locate(g *graph.Graph, own, location string) (storage.Store, string, error) {
	if location = storage.Respell(location); !isPlain(location) {
		return nil, "", notPlain
	}
	if key, inside := KeyOf(g, location); inside {
		if !strings.HasPrefix(key, own) {
			return nil, "", notOwn
		}
		// An operator may have linked the directory of all tables to another disk.
		return g.Store, key, checkDisk(g.Store.Location(allTables), strings.TrimPrefix(key, allTables), "")
	}
	root := rootOf(g)
	if strings.HasPrefix(location+"/", root) {
		return nil, "", notOwn
	}
	var err error = notAllowed
	for _, store := range g.Outside {
		if key, under := strings.CutPrefix(location, baseOf(store)); under {
			if err = checkDisk(baseOf(store), key, root); err == nil {
				return store, key, nil
			}
		}
	}
	return nil, "", err
}

// checkDisk refuses a path below a local directory that the disk would lead
// elsewhere: through a link, to a device, or into root under another name. Links
// in base itself are the operator's. What does not exist yet leads nowhere.
func checkDisk(base, below, root string) error {
	if !filepath.IsAbs(base) {
		return nil
	}
	base, err := filepath.EvalSymlinks(base)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var rootInfo fs.FileInfo
	if filepath.IsAbs(root) {
		if rootInfo, err = os.Stat(root); err != nil {
			return err
		}
	}
	file := filepath.Join(base, below)
	for name := file; name != filepath.Dir(name); name = filepath.Dir(name) {
		switch info, err := os.Lstat(name); {
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.ENAMETOOLONG):
			return notRegular
		case err != nil:
			return err
		case os.SameFile(info, rootInfo):
			return notOwn
		case name == file && !info.Mode().IsRegular(), name != file && !info.IsDir():
			return notRegular
		}
	}
	return nil
}

// locateNew is locate for a location that no commit has named yet. Reading forgives
// a path from before the root moved; a new one must be where other readers will look.
func locateNew(g *graph.Graph, own, location string) (storage.Store, string, error) {
	if key, inside := KeyOf(g, location); inside && storage.Respell(location) != g.Store.Location(key) {
		return nil, "", notHere
	}
	return locate(g, own, location)
}

// checkDirectory refuses a directory in which the table could keep no file, or
// from which a client's own sweep for orphans would reach the root.
func (t *Table) checkDirectory(what, location string) error {
	directory := strings.TrimRight(location, "/") + "/"
	_, _, err := locateNew(t.graph, t.own(), directory+graph.NewID())
	if err == nil && strings.HasPrefix(rootOf(t.graph), storage.Respell(directory)) {
		err = holdsOurOwn
	}
	return refuse(what, location, err)
}
