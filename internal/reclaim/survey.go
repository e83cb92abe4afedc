package reclaim

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// DefaultRetention applies to a cleanup that names neither a count nor an age.
const DefaultRetention = 7 * 24 * time.Hour

// sweep is one attempt at a cleanup.
type sweep struct {
	*Cleanup
	// start is main as the attempt first saw it.
	start graph.Ref
	// rehearsed lists the tables that a preview's commit would take something from.
	rehearsed contract.Outcome
	// keys holds the keys of the head's catalog tables, by UUID.
	keys map[string]string

	floor   uint64
	dropped uint64
	live    *reach
	// claimed holds what the commits that open runs have claimed reach besides.
	claimed []*reach
	garbage []storage.Object
	// outside holds the sweeps of the tables that have files to delete outside the root, and refused those
	// tables that allow it and cannot have it done.
	outside []*outsideSweep
	refused doubts
	// rechecked is the last head that those files were held against.
	rechecked string
	// unchecked is why they could not be held against a later one. live may then count as read what was not.
	unchecked error
	// lists are the condemned lists to carry out, once main names them.
	lists []string
	held  time.Duration
}

// survey decides which commits stay and which files go. A retained commit that
// cannot be read whole is an error: which tables it has would be unknown.
func (s *sweep) survey(ctx context.Context, head *graph.Commit, refused doubts) error {
	// The runs are read after the head: one that claims later lands above it.
	runs, err := s.Runs(ctx)
	if err != nil {
		return err
	}
	oldest, err := s.oldestRetained(ctx, s.start, head, runs)
	if err != nil {
		return err
	}
	s.floor, s.dropped = oldest.Depth, oldest.Depth-s.start.Floor

	entries, err := catalogEntries(ctx, s.Graph, head)
	if err != nil {
		return err
	}
	s.keys = map[string]string{}
	for _, entry := range entries {
		s.keys[entry.UUID] = entry.Key
	}

	objects, listing, err := list(ctx, s.Graph, "")
	if err != nil {
		return err
	}
	s.live = newReach(s.Graph, listing)
	maps.Copy(s.live.doubts, refused)
	err = s.live.addHistory(ctx, head.ID, s.floor)
	if err != nil {
		return err
	}
	err = s.live.addPending(ctx, head, objects)
	if err != nil {
		return err
	}
	err = s.chooseOutside(ctx, entries)
	if err != nil {
		return err
	}
	once, err := s.onceReached(ctx, oldest)
	if err != nil {
		return err
	}
	s.garbage = slices.DeleteFunc(objects, func(object storage.Object) bool {
		graced := s.Grace > 0 && !once.seen[object.Key] && time.Since(object.Modified) <= s.Grace
		return graced || object.Key == graph.RefKey || s.scope.spares(object.Key)
	})

	now, err := s.Graph.Ref(ctx)
	if err != nil {
		return err
	}
	if now.Head == s.start.Head {
		now.Head = head.ID // a preview's head may be a rehearsed one
	}
	err = s.spare(ctx, now)
	if err != nil {
		return err
	}
	return s.markOutside(ctx, once)
}

// list returns the graph's objects under a prefix, and their sizes by key.
func list(ctx context.Context, g *graph.Graph, prefix string) ([]storage.Object, sizes, error) {
	var objects []storage.Object
	listing := sizes{}
	for object, err := range g.Store.List(ctx, prefix) {
		if err != nil {
			return nil, nil, fault.Internal(err, "the graph's files cannot be listed")
		}
		objects = append(objects, object)
		listing[object.Key] = object.Size
	}
	return objects, listing, nil
}

// onceReached returns the files that need no grace, because a commit reached them or a cleanup has condemned them.
func (s *sweep) onceReached(ctx context.Context, oldest *graph.Commit) (*reach, error) {
	once := s.live.fork()
	if s.dropped > 0 && (s.Grace > 0 || len(s.outside) > 0) {
		err := once.addHistory(ctx, oldest.Parent, s.start.Floor)
		if err != nil {
			return nil, err
		}
	}
	for _, list := range s.start.Condemned {
		keys, err := s.Graph.ReadCondemned(ctx, list)
		if err != nil {
			return nil, fault.Internal(err, "an earlier cleanup's list cannot be read")
		}
		for _, key := range keys {
			once.first(key)
		}
	}
	return once, nil
}

// oldestRetained finds where retained history will start. History stays unbroken,
// so one commit that must stay keeps all the newer ones.
func (c *Cleanup) oldestRetained(
	ctx context.Context, ref graph.Ref, head *graph.Commit, runs []OpenRun,
) (*graph.Commit, error) {
	keep, age := uint64(1), DefaultRetention
	if c.Keep != nil {
		keep, age = *c.Keep, math.MinInt64
	}
	if c.OlderThanMS != nil {
		age = millisecondsOf(*c.OlderThanMS)
	}
	var oldest *graph.Commit
	var replacedAt time.Time
	for commit, err := range c.Graph.History(ctx, head.ID, ref.Floor) {
		if err != nil {
			return nil, err
		}
		needed := slices.ContainsFunc(runs, func(run OpenRun) bool {
			mayBePinned := !run.Since.IsZero() && !replacedAt.Before(run.Since)
			return mayBePinned || run.Input == commit.ID || run.Claim != nil && commit.Depth+1 >= run.Claim.Depth
		})
		replacedAt = commit.CreatedAt
		if needed || head.Depth-commit.Depth < max(keep, 1) || time.Since(commit.CreatedAt) < age {
			oldest = commit
		}
	}
	return oldest, nil
}

// spare takes out of the garbage what the commits up to ref and the open runs need, and all of each table in doubt.
func (s *sweep) spare(ctx context.Context, ref graph.Ref) error {
	err := s.live.addHistory(ctx, ref.Head, s.floor)
	if err != nil {
		return err
	}
	err = s.live.judgeLosses(ctx, ref.Head)
	if err != nil {
		return err
	}
	for _, doubt := range s.live.doubts {
		// Another cleanup may have taken the file. With this error, View starts the attempt again.
		if ref.Epoch != s.start.Epoch && errors.Is(doubt.cause, fs.ErrNotExist) {
			return doubt.cause
		}
	}
	runs, err := s.Runs(ctx)
	if err != nil {
		return err
	}
	needed := s.live
	s.claimed = nil
	for _, run := range runs {
		if run.Claim == nil {
			continue
		}
		needed = needed.fork()
		err := needed.addHistory(ctx, run.Claim.Commit, run.Claim.Depth)
		if err != nil {
			return err
		}
		maps.Copy(s.live.doubts, needed.doubts)
		s.claimed = append(s.claimed, needed)
	}
	s.garbage = slices.DeleteFunc(s.garbage, func(object storage.Object) bool {
		ofRun := func(run OpenRun) bool { return strings.HasPrefix(object.Key, warehouse.RunPrefix(run.Nonce)) }
		return needed.seen[object.Key] || s.live.doubts.cover(object.Key) ||
			slices.Contains(ref.Condemned, object.Key) || slices.ContainsFunc(runs, ofRun)
	})
	return nil
}
