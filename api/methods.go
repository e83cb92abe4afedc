package api

import (
	"reflect"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// coordinate serves a method of work items or lanes. The policy's decision
// depends on the tenant, so here the body is decoded before it is authorized.
func (s *server) coordinate(method contract.Method) handler {
	return func(c *call) error {
		if err := c.read(contract.MaxMethodBytes); err != nil {
			return err
		}
		request := reflect.New(method.Request).Interface()
		if err := c.decode(request); err != nil {
			return err
		}
		if submit, ok := request.(*contract.SubmitWorkItemRequest); ok && s.Settings.BindContext {
			if err := c.bind(submit.Context); err != nil {
				return err
			}
		}
		return c.result(s.Coordination.Call(c.ctx, coordination.Caller{Actor: c.actor, State: c.state, Graph: c.graph}, method, request))
	}
}

// bind refuses a context that claims to be another caller's, or for another graph.
func (c *call) bind(claim contract.RequestContext) error {
	blank := func(id string) bool { return strings.TrimSpace(id) == "" }
	switch {
	case claim.AgentID != c.actor:
		return fault.New(contract.CodeForbidden, "context.agent_id is %.80q, and the token is that of %q", claim.AgentID, c.actor)
	case claim.Graph != c.graph.Name:
		return fault.Invalid("context.graph is %.80q, and this is graph %q", claim.Graph, c.graph.Name)
	case blank(claim.RequestID), blank(claim.SubjectID), blank(claim.TraceID):
		return fault.Invalid("context.request_id, context.subject_id and context.trace_id must not be blank")
	case claim.ExpiresAtMS < claim.IssuedAtMS:
		return fault.Invalid("context.expires_at_ms is before context.issued_at_ms")
	}
	return nil
}

// acceptMethod is accept for a method. claim points into request.
func (c *call) acceptMethod(action access.Action, request any, claim *contract.RequestContext) error {
	if err := c.requireSome(action); err != nil {
		return err
	}
	if err := c.read(contract.MaxMethodBytes); err != nil {
		return err
	}
	if err := c.decode(request); err != nil {
		return err
	}
	return c.bind(*claim)
}

func (s *server) mutate(c *call) error {
	mutation := dataset.Mutation{Actor: c.actor, TargetBytes: s.Settings.Optimize.TargetFileBytes, Authorize: c.mayChange}
	if err := c.acceptMethod(access.Change, &mutation.Batch, &mutation.Batch.Context); err != nil {
		return err
	}
	return c.result(mutation.Apply(c.ctx, c.graph))
}

func (s *server) readPage(c *call) error {
	var body contract.ReadKnowledgeRequest
	if err := c.acceptMethod(access.Export, &body, &body.Context); err != nil {
		return err
	}
	if err := c.requireKeys(access.Export, body.Table); err != nil {
		return err
	}
	return c.result(dataset.ReadPage(c.ctx, c.graph, body))
}
