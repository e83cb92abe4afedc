package storage

import (
	"context"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// Connect returns the store at a root: a directory or a file:// URL.
func Connect(_ context.Context, root string) (Store, error) {
	scheme, rest, isURL := strings.Cut(root, "://")
	switch {
	case root == "":
		return nil, fault.Invalid("the root is empty; give a directory")
	case !isURL:
		return NewLocal(root)
	case scheme == "file":
		return NewLocal(rest)
	}
	return nil, fault.Invalid("a root is a directory, not a %s:// URL", scheme)
}
