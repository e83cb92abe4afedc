package reclaim

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// A client that purges a table or expires its snapshots knows nothing of the graph's older commits, and deletes
// files that they reach. That is no damage, and must not hold the table's garbage. But a garbled path is a missing
// file too. The two differ in that a client also takes a file at the top: a manifest list, a statistics file or
// the metadata itself.

// noteLoss notes that a state of a catalog table lacks a file. t is nil if that is its metadata.
func (r *reach) noteLoss(ctx context.Context, entry graph.Entry, t *native.Table, cause error) error {
	r.mu.Lock()
	r.losses.add(entry, cause)
	pruned := r.pruned[entry.UUID] || t == nil
	r.mu.Unlock()
	if !pruned {
		err := r.checkTop(ctx, t)
		pruned = errors.Is(err, fs.ErrNotExist)
		if !pruned {
			return r.noteDoubt(entry, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pruned[entry.UUID] = true
	return nil
}

// checkTop asks storage, since a client may have been at work after the listing.
func (r *reach) checkTop(ctx context.Context, t *native.Table) error {
	locations := slices.DeleteFunc(t.NamedByMetadata(), func(location string) bool {
		return !r.unread(t.UUID(), "top "+location)
	})
	_, err := pipeline.Map(ctx, locations, reachWorkers, func(ctx context.Context, location string) (struct{}, error) {
		return struct{}{}, t.CheckPresent(ctx, location, 0)
	})
	return err
}

// judgeLosses puts each table that lacks a file in doubt, unless a client can have deleted it: the table was
// dropped, or it shows signs of pruning and its state at the head is whole.
func (r *reach) judgeLosses(ctx context.Context, headID string) error {
	if len(r.losses) == 0 {
		return nil
	}
	head, err := r.graph.Commit(ctx, headID)
	if err != nil {
		return err
	}
	entries, err := catalogEntries(ctx, r.graph, head)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return r.losses[entry.UUID].cause == nil })
	_, err = pipeline.Map(ctx, entries, reachWorkers, func(ctx context.Context, entry graph.Entry) (struct{}, error) {
		return struct{}{}, r.noteDoubt(entry, r.judgeLoss(ctx, entry))
	})
	clear(r.losses)
	return err
}

func (r *reach) judgeLoss(ctx context.Context, entry graph.Entry) error {
	if !r.pruned[entry.UUID] {
		return r.losses[entry.UUID].cause
	}
	t, err := native.Open(ctx, r.graph, entry)
	if err != nil {
		return err
	}
	// r reads a file once, so it cannot say which states share the one that is missing.
	return newReach(r.graph, r.listing).addFiles(ctx, t)
}
