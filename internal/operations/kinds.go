package operations

import (
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// kind is what the front end needs to know of one sort of operation.
type kind struct {
	action access.Action
	// complete checks a new request against the server's limits and the graph, and fills in its order.
	complete func(ctx context.Context, settings *config.Settings, g *graph.Graph, order *Order) error
}

var kinds = map[contract.OperationKind]kind{
	contract.KindOptimize: {access.Maintain, completeOptimize},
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

func completeOptimize(ctx context.Context, settings *config.Settings, g *graph.Graph, order *Order) error {
	order.Bounds = settings.Optimize
	if hold := order.Request.MaxGateHoldMS; hold != nil {
		if ceiling := uint64(settings.MaxGateHold.Milliseconds()); *hold > ceiling {
			return fault.Invalid("max_gate_hold_ms is %d, above this server's ceiling of %d", *hold, ceiling)
		}
		order.Bounds.GateHold = time.Duration(*hold) * time.Millisecond
	}
	if order.Request.Tables == nil {
		return nil
	}
	w := native.Warehouse(g)
	return warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		_, err := w.List(ctx, pin, order.Request.Tables)
		return err
	})
}

func completeCleanup(_ context.Context, settings *config.Settings, _ *graph.Graph, order *Order) error {
	order.CleanupGrace = settings.CleanupGrace
	return nil
}
