package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// defaultRetention applies to a cleanup that names neither a count nor an age.
	defaultRetention = 7 * 24 * time.Hour
	deleteChunk      = 1000
)

// Cleanup expires old commits with the table snapshots that they made, and
// deletes the files that no retained commit reaches.
type Cleanup struct {
	Graph *graph.Graph
	// A commit is dropped if it is outside the newest Keep and older than OlderThanMS.
	Keep, OlderThanMS *uint64
	// Confirm is false for a preview, which writes nothing.
	Confirm bool
	// Grace spares young files that no commit ever reached. It saves slow writers a
	// retry; what keeps them safe is the epoch.
	Grace time.Duration
	// About is as in Optimize.
	About graph.About
	// Runs returns the recorded runs on the graph that have not ended.
	Runs func(context.Context) ([]OpenRun, error)
	// Ledger is told of the commit that expires snapshots. It is nil for a direct run.
	Ledger Ledger
	// Published is that commit, if an earlier attempt of the same operation landed it.
	Published string
	// Earlier is the outcome that earlier attempts of the same operation noted. This one counts on from it.
	Earlier contract.Outcome
	// Note, if set, is given the result so far whenever something was removed.
	Note func(context.Context, Result) error
}

// OpenRun is what cleanup must leave for a run that has not ended.
type OpenRun struct {
	Nonce string
	// Input is a commit that the run still needs, such as the one that it is rewriting.
	Input string
	// Claim is its commit that may have landed, if any.
	Claim *graph.Candidate
}

// sweep is one attempt at a cleanup.
type sweep struct {
	*Cleanup
	floor   uint64
	dropped uint64
	live    *reach
	garbage []storage.Object
	// lists are the condemned lists to carry out, once main names them.
	lists []string
	held  time.Duration
}

// Run previews or performs the cleanup. With an error, the result still counts what was removed.
func (c *Cleanup) Run(ctx context.Context) (Result, error) {
	// A cached copy would hide that a retained commit is damaged, and the last whole one would go.
	c = new(*c)
	c.Graph = c.Graph.Afresh()
	started := time.Now()
	result := Result{Commit: c.Published, Outcome: CleanupOutcome(!c.Confirm)}
	if earlier := c.Earlier; c.Confirm && earlier.CommitsRemoved != nil {
		result.Outcome = tally(result.Outcome, *earlier.CommitsRemoved, *earlier.FilesRemoved, *earlier.BytesRemoved)
	}
	var err error
	if c.Confirm && c.Published == "" {
		if result, err = c.expire(ctx, result); errors.Is(err, graph.ErrInDoubt) {
			return result, err
		} else if err != nil {
			return result, cmp.Or(context.Cause(ctx), err)
		}
	}
	var s *sweep
	err = c.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
		if result.Commit == "" {
			result.Input = head.ID
		}
		s = &sweep{Cleanup: c}
		if !c.Confirm {
			if s.Cleanup, head, err = c.rehearse(ctx, ref, head); err != nil {
				return err
			}
		}
		s.live = newReach(s.Graph)
		if err := s.survey(ctx, ref, head); err != nil || !c.Confirm {
			return err
		}
		return s.condemn(ctx, ref)
	})
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	if c.Confirm {
		result.Timings.GateHoldMS = new(*cmp.Or(result.Timings.GateHoldMS, new(uint64)) + milliseconds(s.held))
	}
	err = s.remove(ctx, &result)
	result.Timings.ComputeMS = new(milliseconds(time.Since(started)))
	return result, err
}

// CleanupOutcome is the outcome of a cleanup that has removed nothing yet.
func CleanupOutcome(previewed bool) contract.Outcome {
	return contract.Outcome{
		Kind: contract.KindCleanup, Previewed: &previewed,
		CommitsRemoved: new(uint64), FilesRemoved: new(uint64), BytesRemoved: new(uint64),
	}
}

// tally returns a cleanup's outcome with more removed.
func tally(outcome contract.Outcome, commits, files, bytes uint64) contract.Outcome {
	outcome.CommitsRemoved = new(*outcome.CommitsRemoved + commits)
	outcome.FilesRemoved = new(*outcome.FilesRemoved + files)
	outcome.BytesRemoved = new(*outcome.BytesRemoved + bytes)
	return outcome
}

// survey decides which commits stay and which files go. A retained commit that
// cannot be read whole is an error: what it reaches would be unknown.
func (s *sweep) survey(ctx context.Context, ref graph.Ref, head *graph.Commit) error {
	// The runs are read after the head: one that claims later lands above it.
	runs, err := s.Runs(ctx)
	if err != nil {
		return err
	}
	oldest, err := s.oldestRetained(ctx, ref, head, runs, 0)
	if err != nil {
		return err
	}
	s.floor, s.dropped = oldest.Depth, oldest.Depth-ref.Floor
	if err := s.live.addHistory(ctx, head.ID, s.floor); err != nil {
		return err
	}
	once := s.live.fork()
	if s.Grace > 0 && s.dropped > 0 {
		if err := once.addHistory(ctx, oldest.Parent, ref.Floor); err != nil {
			return err
		}
	}
	for _, list := range ref.Condemned {
		keys, err := s.Graph.ReadCondemned(ctx, list)
		if err != nil {
			return fault.Internal(err, "an earlier cleanup's list cannot be read")
		}
		for _, key := range keys {
			once.first(key)
		}
	}

	for object, err := range s.Graph.Store.List(ctx, "") {
		if err != nil {
			return fault.Internal(err, "the graph's files cannot be listed")
		}
		if object.Key != graph.RefKey && (s.Grace == 0 || once.seen[object.Key] || time.Since(object.Modified) > s.Grace) {
			s.garbage = append(s.garbage, object)
		}
	}
	now, err := s.Graph.Ref(ctx)
	if err != nil {
		return err
	}
	if now.Head == ref.Head {
		now.Head = head.ID // a preview's head may be a rehearsed one
	}
	return s.spare(ctx, now)
}

// oldestRetained finds where retained history will start. History stays unbroken,
// so one commit that must stay keeps all the newer ones. coming commits will
// follow head; if only they stay, it returns nil.
func (c *Cleanup) oldestRetained(ctx context.Context, ref graph.Ref, head *graph.Commit, runs []OpenRun, coming uint64) (*graph.Commit, error) {
	keep, age := uint64(1), defaultRetention
	if c.Keep != nil {
		keep, age = *c.Keep, math.MinInt64
	}
	if c.OlderThanMS != nil {
		age = time.Duration(min(*c.OlderThanMS, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	}
	var oldest *graph.Commit
	for commit, err := range c.Graph.History(ctx, head.ID, ref.Floor) {
		if err != nil {
			return nil, err
		}
		needed := slices.ContainsFunc(runs, func(run OpenRun) bool {
			return run.Input == commit.ID || run.Claim != nil && commit.Depth+1 >= run.Claim.Depth
		})
		if needed || head.Depth+coming-commit.Depth < max(keep, 1) || time.Since(commit.CreatedAt) < age {
			oldest = commit
		}
	}
	return oldest, nil
}

// spare takes out of the garbage what the commits up to ref and the open runs need.
func (s *sweep) spare(ctx context.Context, ref graph.Ref) error {
	if err := s.live.addHistory(ctx, ref.Head, s.floor); err != nil {
		return err
	}
	runs, err := s.Runs(ctx)
	if err != nil {
		return err
	}
	needed := s.live
	for _, run := range runs {
		if run.Claim != nil {
			needed = needed.fork()
			if err := needed.addHistory(ctx, run.Claim.Commit, run.Claim.Depth); err != nil {
				return err
			}
		}
	}
	s.garbage = slices.DeleteFunc(s.garbage, func(object storage.Object) bool {
		return needed.seen[object.Key] || slices.Contains(ref.Condemned, object.Key) ||
			slices.ContainsFunc(runs, func(run OpenRun) bool { return strings.HasPrefix(object.Key, runPrefix(run.Nonce)) })
	})
	return nil
}

// condemn swaps the new floor and the list of garbage into main, on a head
// whose every file it has spared.
func (s *sweep) condemn(ctx context.Context, ref graph.Ref) error {
	if s.lists = ref.Condemned; len(s.garbage) == 0 && s.dropped == 0 {
		return nil
	}
	for try := range publicationTries {
		held, err := s.Graph.TakeGate(ctx, s.About.Nonce, graph.UsualLease<<try)
		if err != nil {
			return fault.Internal(err, "main cannot be written")
		}
		if err = s.spare(ctx, held); err == nil {
			s.lists, err = s.Graph.Condemn(ctx, held, s.floor, keysOf(s.garbage))
		}
		if err != nil {
			s.Graph.ReleaseGate(ctx, held)
		}
		s.held += heldFor(held)
		if !errors.Is(err, graph.ErrMoved) {
			return err
		}
	}
	return fault.Conflict("other commits kept coming before the cleanup could start deleting; run it again")
}

// remove deletes the condemned files, or for a preview only counts them.
func (s *sweep) remove(ctx context.Context, result *Result) error {
	lasting, deleted := context.WithoutCancel(ctx), map[string]bool{}
	count := func(commits uint64, objects []storage.Object) error {
		var bytes uint64
		for _, object := range objects {
			bytes, deleted[object.Key] = bytes+uint64(object.Size), true
		}
		result.Outcome = tally(result.Outcome, commits, uint64(len(objects)), bytes)
		if !s.Confirm || s.Note == nil || commits == 0 && len(objects) == 0 {
			return nil
		}
		return s.Note(lasting, *result)
	}
	if err := count(s.dropped, nil); err != nil {
		return err
	}
	for objects := range slices.Chunk(s.garbage, deleteChunk) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		gone, err := s.delete(lasting, objects)
		if err := cmp.Or(err, count(0, gone)); err != nil {
			return err
		}
	}
	for _, list := range s.lists {
		if err := s.Graph.Retire(ctx, list, deleted); err != nil {
			return cmp.Or(context.Cause(ctx), fault.Internal(err, "files cannot be deleted"))
		}
	}
	return nil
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
