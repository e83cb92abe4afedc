package graph

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var commitFormat = storage.Format[Commit]{Name: "commit", Version: 2}

// format is version 1 unless the commit has receipts, which an earlier release would not carry on.
func (c *Commit) format() storage.Format[Commit] {
	if len(c.Receipts) == 0 {
		return commitFormat.As(1)
	}
	return commitFormat
}

// About says who made a commit and why.
type About struct {
	Actor       string `json:"actor"`
	Kind        string `json:"kind"`
	OperationID string `json:"operation_id,omitzero"`
	Nonce       string `json:"nonce,omitzero"`
}

// Commit is an immutable state of every table of a graph.
type Commit struct {
	ID     string `json:"id"`
	Parent string `json:"parent,omitzero"`
	// Depth counts the commit's ancestors. Main has one commit at each depth.
	Depth     uint64    `json:"depth"`
	CreatedAt time.Time `json:"created_at"`
	About
	Catalog    page `json:"catalog"`
	Namespaces page `json:"namespaces,omitempty"`
	// Receipts has the older tree first.
	Receipts []receiptTree `json:"receipts,omitempty"`
}

// CommitKey is where a graph keeps a commit.
func CommitKey(id string) string { return "commits/" + id + ".json" }

// Commit reads a commit, which need not be on main.
func (g *Graph) Commit(ctx context.Context, id string) (*Commit, error) {
	commit, err := ReadObject(ctx, g, commitFormat, CommitKey(id))
	if err != nil {
		return nil, fault.Internal(err, "commit %s cannot be read", id)
	}
	return commit, nil
}

// Head reads main and the commit that it names.
func (g *Graph) Head(ctx context.Context) (ref Ref, head *Commit, err error) {
	err = g.View(ctx, func(r Ref, c *Commit) error {
		ref, head = r, c
		return nil
	})
	return ref, head, err
}

// View calls read on the head. A reader holds nothing against cleanup, so if
// one took a file from under it, read is called again on the new head.
func (g *Graph) View(ctx context.Context, read func(Ref, *Commit) error) error {
	for {
		ref, err := g.Ref(ctx)
		if err != nil {
			return err
		}
		head, err := g.Commit(ctx, ref.Head)
		if err == nil {
			err = read(ref, head)
		}
		if !g.overtaken(ctx, ref, err) {
			return err
		}
	}
}

// overtaken reports whether err is a missing file that a cleanup since ref can explain.
func (g *Graph) overtaken(ctx context.Context, ref Ref, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	now, err := g.Ref(ctx)
	return err == nil && now.Epoch != ref.Epoch
}

// History yields the commit from and its ancestors down to the given depth.
func (g *Graph) History(ctx context.Context, from string, floor uint64) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		for {
			commit, err := g.Commit(ctx, from)
			if !yield(commit, err) || err != nil || commit.Depth <= floor {
				return
			}
			from = commit.Parent
		}
	}
}

// Retained finds a commit in main's retained history: by its id, or as the head at an RFC 3339 time.
func (g *Graph) Retained(ctx context.Context, ref Ref, at string) (*Commit, error) {
	instant, notTime := time.Parse(time.RFC3339, at)
	if notTime == nil && !strings.Contains(at, ".") {
		// The log shows whole seconds, and a time from it means the commit beside it.
		instant = instant.Add(time.Second - 1)
	}
	for commit, err := range g.History(ctx, ref.Head, ref.Floor) {
		if err != nil || commit.ID == at || notTime == nil && !commit.CreatedAt.After(instant) {
			return commit, err
		}
	}
	if notTime == nil {
		return nil, fault.NotFound("main retains no commit as old as %s; `graphkeep log` lists those it does", at)
	}
	return nil, fault.NotFound("main retains no commit %.80q, nor is that a time like 2024-12-31T23:59:59Z; "+
		"`graphkeep log` lists the commits", at)
}

// Claim returns what is needed to find out later whether c landed.
func (c *Commit) Claim() record.Claim {
	return record.Claim{Commit: c.ID, Parent: c.Parent, Depth: c.Depth}
}

// Expired reports whether a claimed commit lies below main's retained history,
// and so did not land. A commit is claimed before it lands, and cleanup keeps the
// history of every claim that it sees: this one was claimed after another took its place.
func (r Ref) Expired(claim record.Claim) bool { return claim.Depth < r.Floor }

// Find reads up to limit commits, from the given one back, to see whether the
// claimed one is among them or their ancestors.
func (g *Graph) Find(ctx context.Context, claim record.Claim, from string, limit uint64) (record.Search, error) {
	var search record.Search
	for commit, err := range g.History(ctx, from, 0) {
		if err != nil {
			return search, err
		}
		search.Visited++
		if commit.Depth <= claim.Depth {
			search.Landed = commit.ID == claim.Commit
			break
		}
		if search.Visited >= limit {
			search.Next = commit.Parent
			break
		}
	}
	return search, nil
}
