package maintenance

import (
	"context"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Status describes a warehouse's tables, and says which of them a run within
// bounds would work on. With locations it adds where their metadata is.
func Status(ctx context.Context, w warehouse.Warehouse, bounds Bounds, locations bool) (status contract.Status, err error) {
	err = warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		listed, err := w.List(ctx, pin, nil)
		if err != nil {
			return err
		}
		describe := func(ctx context.Context, listed warehouse.Listing) (contract.TableStatus, error) {
			if !locations {
				listed.MetadataLocation = ""
			}
			return bounds.describe(ctx, w, pin, listed), context.Cause(ctx)
		}
		status = contract.Status{Graph: w.Name(), Commit: pin.Commit}
		status.Tables, err = pipeline.Map(ctx, listed, int(bounds.PlanningConcurrency), describe)
		return err
	})
	return status, err
}

// describe takes a table that cannot be read to need a run, which will say why.
func (b Bounds) describe(ctx context.Context, w warehouse.Warehouse, pin warehouse.Pin, listed warehouse.Listing) contract.TableStatus {
	status := listed.TableStatus
	status.NeedsOptimize = b.dirty(listed)
	if listed.HasForeignDeletes && countRows(ctx, w, pin, &status) != nil {
		status.NeedsOptimize = true
	}
	if !status.NeedsOptimize {
		plan, err := b.plan(ctx, w, pin, listed, false)
		status.NeedsOptimize = plan != nil || err != nil
	}
	return status
}

// countRows corrects a listing's counts for another engine's deletes, which may name a row
// twice, name a file that is gone, or go by value.
func countRows(ctx context.Context, w warehouse.Warehouse, pin warehouse.Pin, status *contract.TableStatus) error {
	t, err := w.Load(ctx, pin, status.TypeKey)
	if err != nil {
		return err
	}
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	status.RowsUpperBound = slices.ContainsFunc(contents.Fragments, t.Equality(contents.Deletes).MayApply)
	live, err := t.LiveRows(ctx)
	if err != nil {
		return err
	}
	var stored int64
	for _, fragment := range contents.Fragments {
		stored += fragment.Rows
	}
	status.Rows, status.DeletedRows = uint64(max(live, 0)), uint64(stored-live)
	return nil
}
