package reclaim

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Once an expiry has landed, nothing names its files. So their list is first stored beside the table's metadata,
// where any later cleanup finds it. That one checks each file again, so the list of an expiry that was lost is harmless.

const listPrefix, listSuffix = "graphkeep-cleanup-", ".json"

// listFormat maps locations to sizes.
var listFormat = storage.Format[map[string]int64]{Name: "list of expired files", Version: 1}

func isList(name string) bool {
	return strings.HasPrefix(name, listPrefix) && strings.HasSuffix(name, listSuffix)
}

// listsLeft returns the lists that earlier cleanups stored.
func (s *tableSweep) listsLeft() (lists []string) {
	for location := range s.listing {
		if directory, name := path.Split(location); isList(name) && directory == s.paths.Metadata+"/" {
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
		for location, bytes := range *files {
			s.mark(location, bytes)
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
	list := s.paths.Metadata + "/" + listPrefix + storage.NewID() + listSuffix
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
