package reclaim

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const deleteChunk = 1000

// condemn swaps the new floor and the list of garbage into main, on a head
// whose every file it has spared.
func (s *sweep) condemn(ctx context.Context) error {
	s.lists = s.start.Condemned
	if len(s.garbage) == 0 && s.dropped == 0 {
		return nil
	}
	// The lists may be long, so they are written before the writers are held, and only corrected after.
	drafted := keysOf(s.garbage)
	draft, err := s.Graph.DraftCondemned(ctx, s.start, drafted)
	if err != nil {
		return err
	}
	for try := range native.GateTries {
		held, err := s.Graph.TakeGate(ctx, s.About.Nonce, graph.UsualLease<<try)
		if err != nil {
			return fault.Internal(err, "main cannot be written")
		}
		err = s.spare(ctx, held)
		if err == nil {
			s.lists, err = draft.Condemn(ctx, held, s.floor, s.spared(drafted))
		}
		if err != nil {
			s.Graph.ReleaseGate(ctx, held)
		}
		s.held += native.HeldFor(held)
		if !errors.Is(err, graph.ErrMoved) {
			return err
		}
	}
	return fault.Conflict("other commits kept coming before the cleanup could start deleting; run it again")
}

// spared returns those of some keys that are no longer garbage.
func (s *sweep) spared(keys []string) map[string]bool {
	if len(keys) == len(s.garbage) {
		return nil
	}
	spared := map[string]bool{}
	for _, key := range keys {
		spared[key] = true
	}
	for _, object := range s.garbage {
		delete(spared, object.Key)
	}
	return spared
}

// remove deletes the condemned files, or for a preview only counts them.
func (s *sweep) remove(ctx context.Context, result *record.Result) error {
	lasting, deleted := context.WithoutCancel(ctx), map[string]bool{}
	count := func(commits uint64, objects []storage.Object) error {
		for _, object := range objects {
			deleted[object.Key] = true
		}
		result.Outcome = tally(result.Outcome, commits, uint64(len(objects)), bytesOf(objects))
		if !s.Confirm || s.Note == nil || commits == 0 && len(objects) == 0 {
			return nil
		}
		return s.Note(lasting, *result)
	}
	if err := count(s.dropped, nil); err != nil {
		return err
	}
	progress := contract.Progress{FilesTotal: uint64(len(s.garbage)), BytesTotal: bytesOf(s.garbage)}
	s.report(progress)
	for objects := range slices.Chunk(s.garbage, deleteChunk) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		gone, err := s.delete(lasting, objects)
		if err := cmp.Or(err, count(0, gone)); err != nil {
			return err
		}
		progress.FilesDone += uint64(len(gone))
		progress.BytesDone += bytesOf(gone)
		s.report(progress)
	}
	for _, list := range s.lists {
		if err := s.retire(ctx, list, deleted); err != nil {
			return cmp.Or(context.Cause(ctx), fault.Internal(err, "files cannot be deleted"))
		}
	}
	return nil
}

// retire carries out what is left of a condemned list. The cleanup that wrote it may have been misled by
// damage, so a file that a retained commit needs is passed over, and a list with a file in doubt has to wait.
func (s *sweep) retire(ctx context.Context, list string, deleted map[string]bool) error {
	keys, err := s.Graph.ReadCondemned(ctx, list)
	if err != nil {
		return err
	}
	passed := map[string]bool{}
	for _, key := range keys {
		needed := s.live.seen[key]
		// A list that is newer than this attempt may be of a cleanup that retains fewer commits. That one finishes it.
		if s.live.doubts.cover(key) || needed && !slices.Contains(s.start.Condemned, list) {
			return nil
		}
		passed[key] = needed || deleted[key]
	}
	return s.Graph.Retire(ctx, list, passed)
}

// delete returns the objects that are gone, also if it fails part of the way.
func (s *sweep) delete(ctx context.Context, objects []storage.Object) ([]storage.Object, error) {
	if !s.Confirm {
		return objects, nil
	}
	err := s.Graph.Store.Delete(ctx, keysOf(objects))
	if err == nil {
		return objects, nil
	}
	var gone []storage.Object
	for _, object := range objects {
		file, err := s.Graph.Store.Open(ctx, object.Key)
		if err == nil {
			_ = file.Close() // nothing was written
		} else if errors.Is(err, fs.ErrNotExist) {
			gone = append(gone, object)
		} else {
			break
		}
	}
	return gone, fault.Internal(err, "files cannot be deleted")
}

func keysOf(objects []storage.Object) []string {
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = object.Key
	}
	return keys
}

func bytesOf(objects []storage.Object) (bytes uint64) {
	for _, object := range objects {
		bytes += uint64(object.Size)
	}
	return bytes
}

func (c *Cleanup) report(progress contract.Progress) {
	if c.Progress != nil {
		c.Progress(progress)
	}
}
