package api

import (
	"context"
	"net/http"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/operations"
)

var errRoutesOff = fault.Unavailable("the operation routes are off; start the server with GRAPHKEEP_OPERATION_ROUTES=true")

func (s *server) submitOptimize(c *call) error {
	var body contract.OptimizeRequest
	if err := s.acceptSubmission(c, contract.KindOptimize, &body); err != nil {
		return err
	}
	return c.envelope(s.Operations.Submit(c.ctx, c.site, c.actor, body.OperationID,
		contract.OperationRequest{Kind: contract.KindOptimize, Tables: body.Tables, MaxGateHoldMS: body.MaxGateHoldMS}))
}

func (s *server) submitRewrite(c *call) error {
	var body contract.RewriteRequest
	if err := s.acceptSubmission(c, contract.KindRewrite, &body); err != nil {
		return err
	}
	return c.envelope(s.Operations.Submit(c.ctx, c.site, c.actor, body.OperationID, body.Recorded()))
}

func (s *server) submitCleanup(c *call) error {
	var body contract.CleanupRequest
	if err := s.acceptSubmission(c, contract.KindCleanup, &body); err != nil {
		return err
	}
	return c.envelope(s.Operations.Submit(c.ctx, c.site, c.actor, body.OperationID, body.Recorded()))
}

// acceptSubmission makes the checks that precede the record's, in their documented order.
func (s *server) acceptSubmission(c *call, kind contract.OperationKind, body any) error {
	if s.Operations.Draining() {
		return operations.ErrDraining
	}
	if err := c.read(maxBodyBytes); err != nil {
		return err
	}
	if err := c.requireSome(operations.ActionOf(kind)); err != nil {
		return err
	}
	if !s.Settings.OperationRoutes {
		return errRoutesOff
	}
	return c.decode(body)
}

// envelope answers a submission or a cancel: 202 until the operation is terminal.
func (c *call) envelope(envelope contract.OperationEnvelope, err error) error {
	if err == nil && envelope.InProgress {
		return c.answer(http.StatusAccepted, envelope)
	}
	return c.result(envelope, err)
}

func (s *server) scope(c *call) (operations.Scope, error) {
	scope, err := operations.ScopeOf(c.state.Policy, c.actor, c.gin.Param("graph"))
	if err == nil && !s.Settings.OperationRoutes {
		err = errRoutesOff
	}
	return scope, err
}

func (s *server) lookupOperation(c *call) error { return s.findOperation(c, s.Operations.Lookup) }

// findOperation also answers for a deleted graph while the record retains the
// id, or nobody could learn how the deletion ended the operation.
func (s *server) findOperation(
	c *call, find func(context.Context, operations.Scope, string) (contract.OperationEnvelope, error),
) error {
	var answer contract.OperationEnvelope
	scope, err := s.scope(c)
	if err == nil {
		answer, err = find(c.ctx, scope, c.gin.Param("id"))
	}
	if _, absent := s.Cluster.Site(c.state, scope.Graph); absent != nil && answer.Operation == nil {
		return absent
	}
	return c.result(answer, err)
}

func (s *server) listOperations(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	return c.result(s.Operations.List(c.ctx, scope))
}

func (s *server) cancelOperation(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	return c.envelope(s.Operations.Cancel(c.ctx, scope, c.actor, c.gin.Param("id")))
}

func (s *server) dryRun(c *call) error {
	var body contract.DryRunRequest
	if err := c.accept(access.Maintain, &body); err != nil {
		return err
	}
	if err := c.requireTables(access.Maintain, body.Tables); err != nil {
		return err
	}
	run := maintenance.Optimize{
		Warehouse: c.site.Warehouse(""), Bounds: s.Settings.Optimize, Tables: body.Tables, Options: body.Rewrite, Log: s.Log,
	}
	return c.result(run.DryRun(c.ctx))
}
