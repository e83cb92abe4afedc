package maintenance

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Status describes a warehouse's tables, and says which of them a run within
// bounds would work on. With locations it adds where their metadata is.
func Status(ctx context.Context, w warehouse.Warehouse, bounds Bounds, locations bool) (status contract.Status, err error) {
	o := &Optimize{Warehouse: w, Bounds: bounds, Log: slog.Default()}
	err = warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		listed, err := w.List(ctx, pin, nil)
		if err != nil {
			return err
		}
		describe := func(ctx context.Context, listed warehouse.Listing) (contract.TableStatus, error) {
			status, err := o.describe(ctx, pin, listed)
			if !locations {
				status.MetadataLocation = ""
			}
			return status, err
		}
		status = contract.Status{Graph: w.Name(), Commit: pin.Commit}
		status.Tables, err = pipeline.Map(ctx, listed, int(bounds.PlanningConcurrency), describe)
		return err
	})
	return status, err
}

// describe takes a table that cannot be read to need a run, which will say why.
func (o *Optimize) describe(ctx context.Context, pin warehouse.Pin, listed warehouse.Listing) (contract.TableStatus, error) {
	status := listed.TableStatus
	if o.Bounds.clean(listed) {
		return status, nil
	}
	t, err := o.Warehouse.Load(ctx, pin, listed.TypeKey)
	if err == nil && listed.Uncounted {
		status.MetadataLocation = t.MetadataLocation
		err = countFiles(ctx, t, &status)
	}
	if err == nil && (listed.Uncounted || listed.HasForeignDeletes) {
		err = countRows(ctx, t, &status)
	}
	if ctx.Err() != nil || warehouse.Halts(err) {
		return status, cmp.Or(context.Cause(ctx), err)
	}
	if err != nil && listed.Uncounted {
		status = contract.TableStatus{TypeKey: listed.TypeKey, Detail: explain(ctx, o.Log, listed.TypeKey, err)}
	}
	status.NeedsOptimize = err != nil || o.needsRun(ctx, t, listed)
	return status, nil
}

func (o *Optimize) needsRun(ctx context.Context, t *tables.Table, listed warehouse.Listing) bool {
	plan, err := o.planTable(ctx, t, listed)
	return plan != nil || err != nil
}

func countFiles(ctx context.Context, t *tables.Table, status *contract.TableStatus) error {
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	status.Fragments = uint64(len(contents.Fragments))
	for _, file := range contents.Files() {
		status.Bytes += uint64(file.OwnBytes())
	}
	return nil
}

// countRows corrects a listing's counts for another engine's deletes, which may name a row
// twice, name a file that is gone, or go by value.
func countRows(ctx context.Context, t *tables.Table, status *contract.TableStatus) error {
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
