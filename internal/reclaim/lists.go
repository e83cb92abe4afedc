package reclaim

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Once an expiry has landed, nothing names its files. So their list is first stored beside the table's metadata,
// where any later cleanup finds it. That one checks each file again, so the list of a lost expiry is harmless.

const listPrefix, listSuffix = "graphkeep-cleanup-", ".json"

// listFormat maps locations to sizes.
var listFormat = storage.Format[map[string]int64]{Name: "list of expired files", Version: 1}

// listStart has the table's UUID, since tables may share a metadata directory. A table cannot check another's list.
func (s *tableSweep) listStart() string {
	return s.paths.Metadata + "/" + listPrefix + s.table.UUID() + "-"
}

func (s *tableSweep) isList(location string) bool {
	return strings.HasSuffix(location, listSuffix) && strings.HasPrefix(location, s.listStart())
}

// listsLeft returns the lists that earlier cleanups stored.
func (s *tableSweep) listsLeft() (lists []string) {
	for location := range s.listing {
		if s.isList(location) {
			lists = append(lists, location)
		}
	}
	return lists
}

// markListed marks what those cleanups did not get to delete.
func (s *tableSweep) markListed(ctx context.Context) error {
	s.lists = s.listsLeft()
	for _, list := range s.lists {
		data, err := s.readListed(ctx, list)
		if err != nil {
			return err
		}
		files, err := listFormat.Decode(data)
		if errors.Is(err, storage.ErrDamaged) {
			continue // A crash cut it short, so its expiry was never sent.
		}
		if err != nil {
			return err
		}
		if err := s.markRemaining(ctx, *files); err != nil {
			return err
		}
	}
	return nil
}

// markRemaining looks for each file that no listing covers, so that none is counted as removed a second time.
func (s *tableSweep) markRemaining(ctx context.Context, files map[string]int64) error {
	locations := slices.Collect(maps.Keys(files))
	gone, err := pipeline.Map(ctx, locations, reachWorkers, func(ctx context.Context, location string) (bool, error) {
		unlisted := under(location, s.paths.Data) && !under(location, s.listed...)
		return unlisted && errors.Is(s.table.CheckPresent(ctx, location, 0), fs.ErrNotExist), nil
	})
	if err != nil {
		return err
	}
	for i, location := range locations {
		if !gone[i] {
			s.mark(location, files[location])
		}
	}
	return nil
}

// writeList stores the garbage that is no orphan, and returns where.
func (s *tableSweep) writeList(ctx context.Context) (string, error) {
	files := map[string]int64{}
	for location, file := range s.garbage {
		if !file.orphan {
			files[location] = file.bytes
		}
	}
	data, err := listFormat.Encode(&files)
	if err != nil {
		return "", err
	}
	list := s.listStart() + storage.NewID() + listSuffix
	store, key, err := s.locate(ctx, list)
	if err == nil {
		err = storage.Write(ctx, store, key, data)
	}
	if err == nil {
		err = store.Sync(ctx, []string{key})
	}
	if err != nil {
		return "", fault.Internal(err, "the list of expired files cannot be written in the table's metadata directory")
	}
	s.lists = append(s.lists, list)
	return list, nil
}
