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

// checkTables refuses an order for tables that the site does not have, or that the policy keeps from its actor.
func (s *Service) checkTables(ctx context.Context, site cluster.Site, order *Order) error {
	if site.Attached() {
		ctx = storage.WithPatience(ctx, runnerTimeout)
	}
	asked := order.Request.Tables
	if asked != nil {
		if _, err := site.Keys(ctx, asked); err != nil {
			return err
		}
	}
	if order.Request.Kind == contract.KindCleanup && !site.Attached() {
		// It drops the graph's commits, which are every table's.
		asked = nil
	}
	state, err := s.Cluster.State(ctx)
	if err != nil {
		return err
	}
	request := access.Request{Actor: order.Actor, Action: ActionOf(order.Request.Kind), Graph: site.Name}
	return site.Authorize(ctx, state.Policy, request, asked)
}

func completeCleanup(settings *config.Settings, site cluster.Site, order *Order) error {
	order.CleanupGrace = settings.CleanupGrace
	return reclaim.CheckRequest(order.Request, site.Attached())
}
