package storage

import (
	"context"
	"log/slog"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// Connect returns the store at a root: a directory, a file:// URL or an s3:// URL.
func Connect(ctx context.Context, root string) (Store, error) {
	scheme, rest, isURL := strings.Cut(root, "://")
	switch {
	case root == "":
		return nil, fault.Invalid("the root is empty; give a directory or s3://BUCKET/PREFIX")
	case !isURL:
		return NewLocal(root)
	case scheme == "file":
		return NewLocal(rest)
	case scheme == "s3":
		return connectS3(ctx, rest)
	}
	return nil, fault.Invalid("a root is a directory or s3://BUCKET/PREFIX, not a %s:// URL", scheme)
}

// CheckWrites refuses a store on which a swap would not be safe. A store does
// this by itself before its first write; a server calls it to fail at startup.
// It also warns of a full disk.
func CheckWrites(ctx context.Context, store Store) error {
	switch store := store.(type) {
	case *S3:
		if err := store.checkConditions(ctx); err != nil {
			return err
		}
		if store.quirks.Load().revives {
			slog.InfoContext(ctx, "the object store was not seen to refuse If-Match on a missing object, "+
				"so a deleted graph will leave a small tombstone")
		}
	case *Local:
		store.warnIfFull(ctx)
	}
	return nil
}
