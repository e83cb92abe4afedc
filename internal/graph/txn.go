package graph

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// racesBeforeGate is how many swaps a writer loses before it takes the gate, so
// that a slow writer is not starved by quick ones.
const racesBeforeGate = 2

var (
	// ErrMoved means that main moved first: the commit did not land and never will.
	ErrMoved = errors.New("main has moved")
	// ErrInDoubt means that the commit may have landed, or may land yet.
	ErrInDoubt = errors.New("the commit is in doubt")
	// ErrCondemned means that a cleanup took a staged file. Staging again cures it.
	ErrCondemned = errors.New("a staged file was condemned")
)

// Txn leads staged files to one commit. It is not safe for concurrent use.
type Txn struct {
	graph      *Graph
	epoch      uint64
	knownEpoch bool
	synced     map[string]bool
}

// Begin starts a commit whose files are all created after ref was read.
func (g *Graph) Begin(ref Ref) *Txn { return g.BeginAt(ref.Epoch) }

// BeginAt is Begin for a caller that kept only the ref's epoch.
func (g *Graph) BeginAt(epoch uint64) *Txn { return &Txn{graph: g, epoch: epoch, knownEpoch: true} }

// Adopt starts a commit whose files were created at an unknown time.
func (g *Graph) Adopt() *Txn { return &Txn{graph: g} }

// Sync makes staged files durable ahead of Prepare, which then skips them.
func (t *Txn) Sync(ctx context.Context, keys []string) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return t.synced[key] })
	if err := t.graph.Store.Sync(ctx, keys); errors.Is(err, fs.ErrNotExist) {
		return condemnedError()
	} else if err != nil {
		return fault.Internal(err, "staged files cannot be made durable")
	}
	t.Synced(keys)
	return nil
}

// Synced notes files that are durable already.
func (t *Txn) Synced(keys []string) {
	if t.synced == nil {
		t.synced = map[string]bool{}
	}
	for _, key := range keys {
		t.synced[key] = true
	}
}

// FilesOf returns the new files that updates reach.
func FilesOf(updates []Update) []string {
	var files []string
	for _, update := range updates {
		files = append(files, update.Files...)
	}
	return files
}

func condemnedError() error {
	return fault.Because(fault.Conflict("a cleanup removed files that this write had staged, so nothing was committed; "+
		"try again, or raise GRAPHKEEP_CLEANUP_GRACE_SECONDS"), ErrCondemned)
}

// Prepare durably writes the commit that follows head, the commit that ref names.
// The commit has no effect until Advance.
func (t *Txn) Prepare(ctx context.Context, ref Ref, head *Commit, about About, updates []Update) (*Commit, error) {
	files := FilesOf(updates)
	commit := &Commit{ID: NewID(), CreatedAt: time.Now().UTC(), About: about}
	if head != nil {
		commit.Parent, commit.Depth, commit.Catalog = head.ID, head.Depth+1, head.Catalog
		commit.Namespaces, commit.Receipts = head.Namespaces, unexpired(head.Receipts, commit.CreatedAt)
		if lost, err := t.Lost(ctx, ref, files); err != nil {
			return nil, err
		} else if len(lost) > 0 {
			return nil, condemnedError()
		}
	}

	catalog := catalogWriter{t.graph, map[string]*page{}}
	err := catalog.update(ctx, commit, updates)
	if err != nil {
		return nil, err
	}
	written := append(slices.Collect(maps.Keys(catalog.pages)), CommitKey(commit.ID))
	_, err = pipeline.Map(ctx, written, pageReaders, func(ctx context.Context, key string) (struct{}, error) {
		if p, ok := catalog.pages[key]; ok {
			return struct{}{}, WriteObject(ctx, t.graph, pageFormat, key, p)
		}
		return struct{}{}, WriteObject(ctx, t.graph, commit.format(), key, commit)
	})
	if err != nil {
		return nil, fault.Internal(err, "the commit cannot be written")
	}
	if err := t.Sync(ctx, append(files, written...)); err != nil {
		return nil, err
	}
	return commit, nil
}

// Advance swaps main from ref to commit and opens the gate. After any error
// but ErrInDoubt, the commit did not land and never will.
func (g *Graph) Advance(ctx context.Context, ref Ref, commit *Commit) error {
	ref.Head, ref.Gate = commit.ID, nil
	_, err := g.swap(ctx, ref)
	unknown := errors.Is(err, storage.ErrUnknown)
	switch {
	case err == nil:
		return nil
	case !unknown && !errors.Is(err, storage.ErrRefused):
		return fault.Internal(err, "main cannot be written")
	}

	// Even a plain refusal is checked against history: a proxy that repeats a
	// write which landed is answered with one.
	now, readErr := g.Ref(ctx)
	var search record.Search
	if readErr == nil {
		search, readErr = g.Find(ctx, commit.Claim(), now.Head, math.MaxUint64)
	}
	expired := errors.Is(readErr, fs.ErrNotExist) || errors.Is(readErr, ErrDeleted)
	switch {
	case search.Landed:
		return nil
	case readErr == nil && now.version != ref.version, expired && !unknown:
		return ErrMoved
	}
	return fault.Because(
		fault.Unknown("commit %s may or may not have landed; look for it in `graphkeep log`", commit.ID),
		errors.Join(ErrInDoubt, err, readErr))
}

// Build returns the updates that a writer makes to head. It is called again
// whenever another commit came first.
type Build func(ctx context.Context, head *Commit) ([]Update, error)

// Commit makes one commit from what build returns, waiting for the gate and
// retrying lost races. It returns nil, nil if build has no updates.
func (t *Txn) Commit(ctx context.Context, about About, build Build) (*Commit, error) {
	g := t.graph
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	holder := NewID()
	for races := 0; ; races++ {
		var ref Ref
		var err error
		gated := races >= racesBeforeGate
		if gated {
			ref, err = g.TakeGate(ctx, holder, MinLease<<min(races-racesBeforeGate, 6))
		} else {
			ref, err = g.awaitGate(ctx, holder)
		}
		if err != nil {
			return nil, err
		}
		commit, err := t.try(ctx, ref, about, build)
		if gated && commit == nil {
			g.ReleaseGate(ctx, ref)
		}
		if !errors.Is(err, ErrMoved) {
			return commit, err
		}
	}
}

func (t *Txn) try(ctx context.Context, ref Ref, about About, build Build) (*Commit, error) {
	var updates []Update
	var commit *Commit
	head, err := t.graph.Commit(ctx, ref.Head)
	if err == nil {
		updates, err = build(ctx, head)
	}
	if err == nil && len(updates) > 0 {
		commit, err = t.Prepare(ctx, ref, head, about, updates)
	}
	if t.graph.overtaken(ctx, ref, err) {
		return nil, ErrMoved
	}
	if commit == nil {
		return nil, err
	}
	if err := t.graph.Advance(ctx, ref, commit); err != nil {
		return nil, err
	}
	return commit, nil
}
