package native

import (
	"context"
	"iter"
	"strings"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// LocateOutside finds files and directories under the prefixes that the operator allows, and refuses the root.
func LocateOutside(g *graph.Graph) storage.Locator {
	return func(_ context.Context, location string) (storage.Objects, string, error) {
		const what, anyFile = "a path of the table", "file"
		if _, inside := KeyOf(g, location); inside {
			return nil, "", refuse(what, location, notOwn)
		}
		store, key, err := locate(g, allTables+"/", location)
		if err == nil {
			return store, key, nil
		}
		// A directory is allowed if a file in it would be.
		store, key, err = locate(g, allTables+"/", location+"/"+anyFile)
		switch {
		case err != nil:
			return nil, "", refuse(what, location, err)
		case key != anyFile:
			return store, strings.TrimSuffix(key, "/"+anyFile), nil
		case isTop(location):
			return store, "", nil
		}
		return wholePrefix{store}, wholePrefixKey, nil
	}
}

// isTop reports whether a location is a whole bucket or file system.
func isTop(location string) bool {
	if _, rest, isURL := strings.Cut(location, "://"); isURL {
		location = rest
	}
	return !strings.Contains(strings.TrimRight(location, "/"), "/")
}

// wholePrefixKey stands for a directory that is an allowed prefix itself, and so has no key in its store.
const wholePrefixKey = "prefix"

// wholePrefix is the store of such a directory, for listing it.
type wholePrefix struct{ storage.Objects }

func (w wholePrefix) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return w.Objects.List(ctx, strings.TrimPrefix(prefix, wholePrefixKey+"/"))
}
