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

// remove deletes the condemned files and then those outside the root, or for a preview only counts them.
func (s *sweep) remove(ctx context.Context, result *record.Result) error {
	r := &removal{sweep: s, result: result}
	r.progress = contract.Progress{FilesTotal: uint64(len(s.garbage)), BytesTotal: bytesOf(s.garbage)}
	for _, table := range s.outside {
		r.progress.FilesTotal += uint64(len(table.garbage))
		r.progress.BytesTotal += bytesOf(objectsOf(table.sorted()))
	}
	if s.dropped > 0 {
		result.Outcome = tally(result.Outcome, s.dropped, 0, 0)
		err := r.note(ctx)
		if err != nil {
			return err
		}
	}
	s.report(r.progress)
	err := r.inRoot(ctx)
	if err != nil {
		return err
	}
	return r.outsideRoot(ctx)
}

// removal is the last step of a sweep, which keeps its result and its progress up to date.
type removal struct {
	*sweep
	result   *record.Result
	progress contract.Progress
}

func (r *removal) note(ctx context.Context) error {
	if !r.Confirm || r.Note == nil {
		return nil
	}
	return r.Note(context.WithoutCancel(ctx), *r.result)
}

// count takes deleted files, by table key.
func (r *removal) count(ctx context.Context, byTable map[string][]storage.Object) error {
	if len(byTable) == 0 {
		return nil
	}
	r.result.Outcome = withRemoved(r.result.Outcome, byTable)
	for _, files := range byTable {
		r.progress.FilesDone += uint64(len(files))
		r.progress.BytesDone += bytesOf(files)
	}
	err := r.note(ctx)
	r.report(r.progress)
	return err
}

func (r *removal) inRoot(ctx context.Context) error {
	deleted := map[string]bool{}
	for objects := range slices.Chunk(r.garbage, deleteChunk) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		gone, err := r.delete(context.WithoutCancel(ctx), objects)
		byTable := map[string][]storage.Object{}
		for _, object := range gone {
			deleted[object.Key] = true
			key := r.keys[native.OwnerOf(object.Key)]
			byTable[key] = append(byTable[key], object)
		}
		err = cmp.Or(err, r.count(ctx, byTable))
		if err != nil {
			return err
		}
	}
	r.garbage = nil
	for _, list := range r.lists {
		if err := r.retire(ctx, list, deleted); err != nil {
			return cmp.Or(context.Cause(ctx), fault.Internal(err, "files cannot be deleted"))
		}
	}
	return nil
}

// retire carries out what is left of a condemned list. The cleanup that wrote it may have been misled by
// damage, so a file that a retained commit needs is passed over, and a list has to wait if one of its files is
// in doubt, or of a table that was not selected.
func (s *sweep) retire(ctx context.Context, list string, deleted map[string]bool) error {
	keys, err := s.Graph.ReadCondemned(ctx, list)
	if err != nil {
		return err
	}
	passed := map[string]bool{}
	for _, key := range keys {
		needed := s.live.seen[key]
		if s.live.doubts.cover(key) || s.scope.spares(key) {
			return nil
		}
		// A list that is newer than this attempt may be of a cleanup that retains fewer commits. That one finishes it.
		if needed && !slices.Contains(s.start.Condemned, list) {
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
