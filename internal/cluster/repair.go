package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
)

// Repair mends the operation record after damage or a restore, and reports
// whether it had to start from an empty one.
func (c *Cluster) Repair(ctx context.Context) (repaired *record.Record, replaced bool, err error) {
	if c.Record == nil {
		return nil, false, fault.Conflict("a standalone root has no operation record to repair")
	}
	published := map[string]string{}
	if current, err := c.Record.Read(ctx); err == nil {
		for _, entry := range current.Open() {
			if published[entry.Nonce], err = c.commitOf(ctx, entry); err != nil {
				return nil, false, err
			}
		}
	} else if !errors.As(err, new(record.UnusableError)) {
		return nil, false, err
	}
	return c.Record.Repair(ctx, time.Now(), published)
}

// commitOf finds an operation's commit on main without the record's help, or returns "" if it has none.
func (c *Cluster) commitOf(ctx context.Context, entry *record.Entry) (string, error) {
	state, err := c.State(ctx)
	if err != nil {
		return "", err
	}
	g := c.SiteAt(state, entry.Graph, entry.SchemaIdentityDomain).Graph
	if g == nil {
		// An attached catalog keeps no history of whole runs.
		return record.UnknownCommit, nil
	}
	ref, err := g.Ref(ctx)
	if errors.Is(err, graph.ErrDeleted) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	for commit, err := range g.History(ctx, ref.Head, ref.Floor) {
		if err != nil || commit.ID == entry.InputCommit {
			return "", err
		}
		if commit.Nonce == entry.Nonce {
			return commit.ID, nil
		}
		if commit.Depth == ref.Floor && ref.Floor > 0 && commit.CreatedAt.After(entry.AcceptedAt) {
			return record.UnknownCommit, nil
		}
	}
	return "", nil
}
