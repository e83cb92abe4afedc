package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// plans yields the plan of each table from the cursor on, working ahead.
func (o *Optimize) plans(ctx context.Context, cursor Cursor) iter.Seq2[*compact.Plan, error] {
	fresh := o.Warehouse.Uncached()
	return pipeline.Ahead(ctx, o.order[cursor.Next:], int(o.Bounds.PlanningConcurrency)+1,
		func(ctx context.Context, listed warehouse.Listing) (*compact.Plan, error) {
			if o.clean(listed) {
				return nil, nil
			}
			w := o.Warehouse
			if listed.Named {
				w = fresh
			}
			t, err := w.Load(ctx, cursor.Pin, listed.TypeKey)
			if err != nil {
				return nil, err
			}
			return o.planTable(ctx, t, listed)
		})
}

// clean is never true in a rewrite, whose options no listing knows.
func (o *Optimize) clean(listed warehouse.Listing) bool {
	return o.Options == nil && o.Bounds.clean(listed)
}

// planTable returns nil for a table that needs nothing, or that the run must pass over.
// Of a table that the request named, it reads the sidecars to find damaged ones.
func (o *Optimize) planTable(ctx context.Context, t *tables.Table, listed warehouse.Listing) (*compact.Plan, error) {
	own, err := o.Bounds.resolve(o.Warehouse.Rules(), t)
	if err != nil || !own.Enabled && !listed.Named {
		return nil, err
	}
	rules, err := o.rulesFor(t, own)
	if err != nil {
		return nil, err
	}
	rules.CheckIndexes = listed.Named
	if !listed.Named && o.idle.has(t.Key, fingerprint(t, rules)) {
		return nil, nil
	}
	plan, err := o.Bounds.newPlan(ctx, t, rules)
	switch {
	case err != nil:
		return nil, err
	case plan.Reasons() != "":
	case plan.Waiting > 0:
		return nil, compact.Busy
	default:
		o.idle.add(t.Key, fingerprint(t, rules))
		return nil, nil
	}
	if err := checkBranches(t, listed.Named); err != nil {
		return nil, err
	}
	return plan, nil
}

func (b Bounds) newPlan(ctx context.Context, t *tables.Table, rules compact.Rules) (*compact.Plan, error) {
	if b.Partial {
		limited := rules
		limited.Fits = func(size compact.Size) bool { return b.exceeded(size) == "" }
		// If no task fits, the table is deferred for the size of all its work, and not taken for clean.
		if plan, err := compact.NewPlan(ctx, t, limited); err != nil || len(plan.Tasks) > 0 {
			return plan, err
		}
	}
	return compact.NewPlan(ctx, t, rules)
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
	if o.Options != nil {
		if err := CheckRewrite(o.Tables, *o.Options); err != nil {
			return contract.DryRun{}, err
		}
	}
	cursor, err := o.Plan(ctx, "")
	if err != nil {
		return contract.DryRun{}, err
	}
	report := contract.DryRun{Graph: o.Warehouse.Name(), Commit: cursor.Commit, Tables: []contract.TableOutcome{}}
	cursor.Next, cursor.Stop = 0, ""
	for plan, err := range o.plans(ctx, cursor) {
		outcome := contract.TableOutcome{TypeKey: o.order[len(report.Tables)].TypeKey, Outcome: contract.TableUnchanged}
		switch {
		case ctx.Err() != nil, warehouse.Halts(err):
			return report, cmp.Or(context.Cause(ctx), err)
		case err != nil:
			outcome = o.unpublishable(ctx, cursor.Pin, outcome, err)
		case plan != nil && cursor.Stop == "" && o.Bounds.allow(&cursor, plan, &outcome):
			outcome.Detail, outcome.Effect = plan.Reasons(), plan.Predict()
		}
		if cursor.Stop != "" {
			outcome = deferred(outcome, cursor.Stop, "")
		}
		report.Tables = append(report.Tables, outcome)
	}
	report.Settings, err = o.settings(ctx, cursor.Pin)
	return report, err
}

// settings passes over a table that cannot be loaded.
func (o *Optimize) settings(ctx context.Context, pin warehouse.Pin) ([]contract.AppliedSetting, error) {
	explain := func(ctx context.Context, listed warehouse.Listing) (applied []contract.AppliedSetting, _ error) {
		if t, err := o.Warehouse.Load(ctx, pin, listed.TypeKey); err == nil {
			applied = o.Warehouse.Rules().Explain(t.Key, t.Properties())
		}
		return applied, context.Cause(ctx)
	}
	each, err := pipeline.Map(ctx, o.order, int(o.Bounds.PlanningConcurrency), explain)
	return slices.Concat(each...), err
}
