package coordination

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/coordination/store"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// Caller is who calls a method on which graph, under which state of the cluster.
type Caller struct {
	Actor string
	State *cluster.State
	Graph *graph.Graph
}

// call is one run of a method.
type call struct {
	*store.Tx
	actor, graph, tenant, method string
}

// Call authorizes and answers one of contract.CoordinationMethods. request points to the
// method's request, which has passed contract.Decode.
func (s *Service) Call(ctx context.Context, caller Caller, method contract.Method, request any) (result any, err error) {
	tenant, run := bind(request)
	if run == nil {
		return nil, fmt.Errorf("no method takes a %T", request)
	}
	err = caller.State.Policy.Require(access.Request{Actor: caller.Actor, Action: access.Action(method.Action), Graph: caller.Graph.Name, Tenant: &tenant})
	if err != nil {
		return nil, err
	}
	opened, err := s.open(ctx)
	if err != nil {
		return nil, store.Unusable(err)
	}
	err = opened.Do(ctx, store.Graph{Ledger: caller.State.Ledger, Lifetime: caller.Graph.Lifetime}, func(tx *store.Tx) (err error) {
		result, err = run(call{tx, caller.Actor, caller.Graph.Name, tenant, method.Name})
		return err
	})
	return result, err
}

// bind finds the tenant for which a request acts, and its method.
func bind(request any) (tenant string, run func(call) (any, error)) {
	switch r := request.(type) {
	case *contract.SubmitWorkItemRequest:
		return r.Context.TenantID, with(call.submit, r)
	case *contract.GetWorkItemRequest:
		return r.TenantRef, with(call.get, r)
	case *contract.ListWorkItemsRequest:
		return r.TenantRef, with(call.list, r)
	case *contract.ClaimWorkItemRequest:
		return r.TenantRef, with(call.claim, r)
	case *contract.RenewWorkItemLeaseRequest:
		return r.Tenant, with(call.renewLease, r)
	case *contract.CommitWorkItemResultRequest:
		return r.Tenant, with(call.commit, r)
	case *contract.CancelWorkItemRequest:
		return r.Tenant, with(call.cancel, r)
	case *contract.DeferWorkItemRequest:
		return r.Tenant, with(call.postpone, r)
	case *contract.ReserveDevelopmentLaneRequest:
		return r.TenantRef, with(call.reserve, r)
	case *contract.RenewDevelopmentLaneRequest:
		return r.TenantRef, with(call.renewLane, r)
	case *contract.ObserveDevelopmentLaneRequest:
		return r.TenantRef, with(call.observe, r)
	case *contract.FinishDevelopmentLaneRequest:
		return r.TenantRef, with(call.finish, r)
	case *contract.CleanupDevelopmentLaneRequest:
		return r.TenantRef, with(call.cleanup, r)
	case *contract.QueryDevelopmentLaneRequest:
		return r.TenantRef, with(call.query, r)
	case *contract.DevelopmentLaneStatusRequest:
		return r.TenantRef, with(call.status, r)
	case *contract.UpdateDevelopmentLaneQuotaRequest:
		return r.TenantRef, with(call.updateQuota, r)
	}
	return "", nil
}

func with[Request, Result any](method func(call, Request) (Result, error), request *Request) func(call) (any, error) {
	return func(c call) (any, error) { return method(c, *request) }
}

// keySpace is a family of methods whose idempotency keys are one set for each tenant.
type keySpace struct {
	name string
	// personal is true if only the first caller gets the stored answer.
	personal bool
	// keep is zero if answers are kept for good.
	keep time.Duration
}

var (
	itemKeys = keySpace{name: "items", personal: true}
	laneKeys = keySpace{name: "lanes", keep: 48 * time.Hour}
)

// use says which use of an idempotency key a call is.
type use int

const (
	firstUse use = iota
	repeated
	// misused is a key that another request has. There is no result.
	misused
)

// once runs a method for the first use of a key and stores its result, unless it fails.
// The caller has cleared the request's now_ms, in which a repeat may differ.
func once[Result any](c call, space keySpace, key string, request any, run func() (Result, error)) (result Result, _ use, _ error) {
	body, err := json.Marshal(request, json.Deterministic(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		return result, firstUse, fmt.Errorf("encode a %s request: %w", c.method, err)
	}
	parts := []string{c.method, string(body)}
	if space.personal {
		parts = append(parts, c.actor)
	}
	digest, id := seal.Digest(parts...), store.ReplayKey{Space: space.name, Tenant: c.tenant, Key: key}
	if stored := c.Replay(id); stored != nil && bytes.Equal(stored.Digest, digest) {
		err = json.Unmarshal(stored.Result, &result)
		return result, repeated, err
	} else if stored != nil {
		return result, misused, nil
	}
	if result, err = run(); err != nil {
		return result, firstUse, err
	}
	answer, err := json.Marshal(result)
	if err == nil {
		c.SaveReplay(id, store.Replay{Digest: digest, Result: answer}, space.keep)
	}
	return result, firstUse, err
}
