package native

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/zstd"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A table can ask that the metadata files which leave its metadata log be deleted, and some clients then delete
// them unbidden. But retained commits pin those files. So each is first archived: stored as its difference from a
// later state of the table, which is small however long the history is. Commits are dropped oldest first, so
// the later state outlives the archive.

const (
	metadataSuffix = ".metadata.json"
	// archiveGroup is how many metadata files are archived at once.
	archiveGroup = 8
	// archiveTries is how often an archive is written while other commits write the same one.
	archiveTries = 3
)

type archive struct {
	// Later is the key of the metadata file that Data was compressed against.
	Later string `json:"later"`
	// Data is a zstd frame, with that file as its dictionary.
	Data []byte `json:"data"`
}

var archiveFormat = storage.Format[archive]{Name: "archived table metadata", Version: 1}

// ArchiveKey is where a metadata file is kept once it has been archived.
func ArchiveKey(metadataKey string) string { return metadataKey + ".archive" }

// DeletesOldMetadata reports whether some client would read the table's property as on.
func DeletesOldMetadata(metadata table.Metadata) bool {
	value := strings.ToLower(metadata.Properties()[table.MetadataDeleteAfterCommitEnabledKey])
	return slices.Contains([]string{"true", "t", "yes", "y", "on", "1"}, value)
}

// ReadMetadata returns the metadata file that a commit pins, even if it has been archived.
func ReadMetadata(ctx context.Context, g *graph.Graph, key string) ([]byte, error) {
	return readOrRestore(ctx, g, key, nil)
}

// readOrRestore is ReadMetadata. waiting holds the keys of the archives that need this file.
func readOrRestore(ctx context.Context, g *graph.Graph, key string, waiting []string) ([]byte, error) {
	whole, err := g.Store.Read(ctx, key)
	if !errors.Is(err, fs.ErrNotExist) {
		return whole, err
	}
	if slices.Contains(waiting, key) {
		return nil, damaged(fmt.Errorf("the archive of %s depends on itself", key))
	}
	return cache.Load(g.Cache, cacheKey(g, "restored", key), func() ([]byte, int, error) {
		archived, err := readArchive(ctx, g, key)
		if err != nil {
			return nil, 0, err
		}
		later, err := readOrRestore(ctx, g, archived.Later, append(waiting, key))
		if err != nil {
			return nil, 0, err
		}
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderDictRaw(0, later), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, 0, err
		}
		defer decoder.Close()
		whole, err := decoder.DecodeAll(archived.Data, nil)
		return whole, len(whole), damaged(err)
	})
}

func readArchive(ctx context.Context, g *graph.Graph, metadataKey string) (*archive, error) {
	data, err := g.Store.Read(ctx, ArchiveKey(metadataKey))
	if err != nil {
		return nil, err
	}
	return archiveFormat.Decode(data)
}

// ArchiveOldMetadata archives the table's earlier metadata files that are not in the log of next, if next asks
// for their deletion. t must be committed. next may be t's own metadata, and need never be committed.
func (t *Table) ArchiveOldMetadata(ctx context.Context, next table.Metadata) error {
	if !DeletesOldMetadata(next) {
		return nil
	}
	if err := t.archiveOldMetadata(ctx, next); err != nil {
		return fault.Because(fault.Unavailable("the earlier metadata of table %q cannot be archived, "+
			"so nothing was committed", t.Key), err)
	}
	return nil
}

func (t *Table) archiveOldMetadata(ctx context.Context, next table.Metadata) error {
	keys, err := t.earlierMetadata(ctx)
	if err != nil {
		return err
	}
	keys = keysNotIn(keys, t.loggedKeys(slices.Collect(next.PreviousFiles())))
	if len(keys) == 0 {
		return nil
	}
	later, err := ReadMetadata(ctx, t.graph, t.MetadataKey)
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(0, later), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	// The oldest go first, so that earlierMetadata finds whatever an interruption leaves.
	for group := range slices.Chunk(keys, archiveGroup) {
		if err := t.archiveAll(ctx, encoder, group); err != nil {
			return err
		}
	}
	return nil
}

// earlierMetadata returns the keys in the table's metadata log, after those of the files that left it and are
// still whole. They may have no archive, if they left before the table asked or in a commit of optimize or
// cleanup, and a client with an old copy of the log would delete them too.
func (t *Table) earlierMetadata(ctx context.Context) ([]string, error) {
	keys := t.loggedKeys(slices.Collect(t.Metadata.PreviousFiles()))
	for len(keys) > 0 {
		data, err := t.graph.Store.Read(ctx, keys[0])
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, err
		}
		var oldest struct {
			Log []table.MetadataLogEntry `json:"metadata-log"`
		}
		if json.Unmarshal(data, &oldest) != nil {
			break // a damaged old file is for cleanup to report, and must not stop writers
		}
		before := keysNotIn(t.loggedKeys(oldest.Log), keys)
		gone, err := t.lastIsGone(ctx, before)
		if err != nil || gone {
			return keys, err
		}
		keys = append(before, keys...)
	}
	return keys, nil
}

// lastIsGone reports whether the newest of some metadata files has been archived or deleted, and so all of them.
func (t *Table) lastIsGone(ctx context.Context, keys []string) (bool, error) {
	if len(keys) == 0 {
		return true, nil
	}
	file, err := t.graph.Store.Open(ctx, keys[len(keys)-1])
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, file.Close()
}

// loggedKeys returns the keys of the files in a log that are the table's own earlier metadata, oldest first.
func (t *Table) loggedKeys(log []table.MetadataLogEntry) (keys []string) {
	for _, entry := range log {
		key, inside := KeyOf(t.graph, entry.MetadataFile)
		if inside && strings.HasPrefix(key, t.own()) && strings.HasSuffix(key, metadataSuffix) && key != t.MetadataKey {
			keys = append(keys, key)
		}
	}
	return keys
}

// archiveAll deletes metadata files once their archives are durable. It leaves those still in
// t's log to the next commit, since a client that deletes them warns if they are gone.
func (t *Table) archiveAll(ctx context.Context, encoder *zstd.Encoder, keys []string) error {
	archives, err := pipeline.Map(ctx, keys, archiveGroup, func(ctx context.Context, key string) (string, error) {
		whole, err := t.graph.Store.Read(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return ArchiveKey(key), writeArchive(ctx, t.graph, key, archive{t.MetadataKey, encoder.EncodeAll(whole, nil)})
	})
	if err != nil {
		return err
	}
	archives = slices.DeleteFunc(archives, func(key string) bool { return key == "" })
	if err := t.graph.Store.Sync(ctx, archives); err != nil {
		return err
	}
	logged := t.loggedKeys(slices.Collect(t.Metadata.PreviousFiles()))
	return t.graph.Store.Delete(ctx, keysNotIn(keys, logged))
}

func keysNotIn(keys, others []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(others, key) })
}

// writeArchive leaves a whole archive: this one, or one that another commit wrote.
// It replaces one that a crash cut short.
func writeArchive(ctx context.Context, g *graph.Graph, metadataKey string, archived archive) error {
	data, err := archiveFormat.Encode(&archived)
	if err != nil {
		return err
	}
	for range archiveTries {
		err = storage.Write(ctx, g.Store, ArchiveKey(metadataKey), data)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if _, err := readArchive(ctx, g, metadataKey); !errors.Is(err, storage.ErrDamaged) {
			return err
		}
		if err := g.Store.Delete(ctx, []string{ArchiveKey(metadataKey)}); err != nil {
			return err
		}
	}
	return err
}
