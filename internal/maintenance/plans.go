package maintenance

import (
	"context"
	"fmt"
	"iter"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// plans yields the plan of each table from the cursor on, working ahead.
func (o *Optimize) plans(ctx context.Context, cursor Cursor) iter.Seq2[*compact.Plan, error] {
	w := o.Warehouse
	if o.named() {
		w = w.Uncached()
	}
	return pipeline.Ahead(ctx, o.order[cursor.Next:], int(o.Bounds.PlanningConcurrency)+1,
		func(ctx context.Context, listed warehouse.Listing) (*compact.Plan, error) {
			return o.Bounds.plan(ctx, w, cursor.Pin, listed, o.named())
		})
}

// plan returns nil for a table that needs nothing. For a table that the request named, it does not
// trust the listing, and reads the table's sidecars to find damaged ones.
func (b Bounds) plan(ctx context.Context, w warehouse.Warehouse, pin warehouse.Pin, listed warehouse.Listing, named bool) (*compact.Plan, error) {
	if !named && b.clean(listed) {
		return nil, nil
	}
	t, err := w.Load(ctx, pin, listed.TypeKey)
	if err != nil {
		return nil, err
	}
	rules := compact.Rules{TargetBytes: b.TargetFileBytes, DeletedPercent: b.DeletedPercent, CheckIndexes: named}
	if b.Partial {
		rules.Fits = func(size compact.Size) bool { return b.exceeded(size) == "" }
	}
	plan, err := compact.NewPlan(ctx, t, rules)
	if err == nil && b.Partial && len(plan.Tasks) == 0 {
		// If no task fits, the table is deferred for the size of all its work, and not taken for clean.
		rules.Fits = nil
		plan, err = compact.NewPlan(ctx, t, rules)
	}
	if err != nil || plan.Reasons() == "" {
		return nil, err
	}
	if err := checkBranches(t, named); err != nil {
		return nil, err
	}
	return plan, nil
}

// checkBranches leaves a table to its writer while that is likely to fast-forward main to a branch.
func checkBranches(t *tables.Table, named bool) error {
	if branch, ahead := t.BranchAhead(); ahead && !named {
		return tables.Conflict(fmt.Sprintf("branch %.80q is ahead of main, and could not be fast-forwarded after a rewrite; "+
			"name the table in a run to optimize it all the same", branch))
	}
	return nil
}

// DryRun reports what a run would do now, apart from running out of time. It writes nothing.
func (o *Optimize) DryRun(ctx context.Context) (contract.DryRun, error) {
	cursor, err := o.Plan(ctx, "")
	if err != nil {
		return contract.DryRun{}, err
	}
	report := contract.DryRun{Graph: o.Warehouse.Name(), Commit: cursor.Commit, Tables: []contract.TableOutcome{}}
	cursor.Next, cursor.Stop = 0, ""
	for plan, err := range o.plans(ctx, cursor) {
		outcome := contract.TableOutcome{TypeKey: o.order[len(report.Tables)].TypeKey, Outcome: contract.TableUnchanged}
		switch {
		case ctx.Err() != nil:
			return report, context.Cause(ctx)
		case err != nil:
			outcome = o.unpublishable(ctx, cursor.Pin, outcome, err)
		case plan != nil && cursor.Stop == "" && o.Bounds.allow(&cursor, plan, &outcome):
			outcome.Detail = plan.Reasons()
		}
		if cursor.Stop != "" {
			outcome = deferred(outcome, cursor.Stop, "")
		}
		report.Tables = append(report.Tables, outcome)
	}
	return report, nil
}
