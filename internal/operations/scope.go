package operations

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// Scope is the operations and schedules that one caller can see.
type Scope struct {
	Graph string
	actor string
	// everyones has the kinds that the caller may submit. It is false for a caller who is confined to tables.
	everyones map[contract.OperationKind]bool
}

// ScopeOf refuses an actor who may see no kind of operation on a graph.
func ScopeOf(policy *access.Policy, actor, graphName string) (Scope, error) {
	scope := Scope{graphName, actor, map[contract.OperationKind]bool{}}
	for name, k := range kinds {
		if request := (access.Request{Actor: actor, Action: k.action, Graph: graphName}); policy.PermitsSome(request) {
			scope.everyones[name] = policy.PermitsAll(request)
		}
	}
	if len(scope.everyones) == 0 {
		return scope, fault.New(contract.CodeForbidden,
			"the policy permits actor %q neither %q nor %q on graph %q",
			actor, access.Maintain, access.Reclaim, graphName)
	}
	return scope, nil
}

func (s Scope) sees(kind contract.OperationKind, principal string) bool {
	everyones, some := s.everyones[kind]
	return everyones || some && principal == s.actor
}

func (s Scope) has(op *contract.Operation) bool {
	return op != nil && op.Graph == s.Graph && s.sees(op.Request.Kind, op.Principal)
}

func (s Scope) holds(entry *record.Entry) bool { return entry != nil && s.has(&entry.Operation) }

func (s Scope) lists(schedule contract.Schedule) bool {
	return s.sees(schedule.Definition.Request.Kind, schedule.Principal)
}
