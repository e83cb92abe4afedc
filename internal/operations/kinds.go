package operations

import (
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// kind is what the front end needs to know of one sort of operation.
type kind struct {
	action access.Action
	// complete checks a new request against the server's limits, and fills in its order.
	complete func(settings *config.Settings, site cluster.Site, order *Order) error
}

var kinds = map[contract.OperationKind]kind{
	contract.KindOptimize: {access.Maintain, completeOptimize},
	contract.KindRewrite:  {access.Maintain, completeRewrite},
	contract.KindCleanup:  {access.Reclaim, completeCleanup},
}

// ActionOf returns the action that submits, looks up and cancels a kind.
func ActionOf(k contract.OperationKind) access.Action { return kinds[k].action }

// Visible returns the kinds of operation on a graph that a policy lets an actor
// see, and refuses an actor who may see none.
func Visible(policy *access.Policy, actor, graphName string) (map[contract.OperationKind]bool, error) {
	visible := map[contract.OperationKind]bool{}
	for name, k := range kinds {
		if policy.Permits(access.Request{Actor: actor, Action: k.action, Graph: graphName}) {
			visible[name] = true
		}
	}
	if len(visible) == 0 {
		return nil, fault.New(contract.CodeForbidden, "the policy permits actor %q neither %q nor %q on graph %q", actor, access.Maintain, access.Reclaim, graphName)
	}
	return visible, nil
}

func completeOptimize(settings *config.Settings, site cluster.Site, order *Order) error {
	order.Bounds = settings.Optimize
	if site.Attached() {
		// The default is there to spare a graph's writers and bound its one commit. Neither applies.
		order.Bounds.GateHold = maintenance.Untimed
	}
	if hold := order.Request.MaxGateHoldMS; hold != nil {
		if ceiling := uint64(settings.MaxGateHold.Milliseconds()); *hold > ceiling {
			return fault.Invalid("max_gate_hold_ms is %d, above this server's ceiling of %d", *hold, ceiling)
		}
		order.Bounds.GateHold = time.Duration(*hold) * time.Millisecond
	}
	return nil
}

func completeRewrite(settings *config.Settings, _ cluster.Site, order *Order) error {
	// Nothing would resume a rewrite that ran out of time. The gate's lease keeps its own bound.
	order.Bounds = settings.Optimize
	order.Bounds.GateHold = maintenance.Untimed
	return maintenance.CheckRewrite(order.Request.Tables, *order.Request.RewriteOptions())
}

// checkTables refuses a request that names tables which a site does not have.
func checkTables(ctx context.Context, site cluster.Site, asked []string) error {
	if asked == nil {
		return nil
	}
	if site.Attached() {
		ctx = storage.WithPatience(ctx, runnerTimeout)
	}
	w := site.Warehouse("")
	return warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		_, err := w.List(ctx, pin, asked)
		return err
	})
}

func completeCleanup(settings *config.Settings, site cluster.Site, order *Order) error {
	order.CleanupGrace = settings.CleanupGrace
	return reclaim.CheckRequest(order.Request, site.Attached())
}
