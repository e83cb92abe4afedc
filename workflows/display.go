package workflows

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
)

// The search attributes of operations, firings and schedules, where Temporal takes them.
var (
	GraphAttribute   = temporal.NewSearchAttributeKeyKeyword("GraphkeepGraph")
	ActorAttribute   = temporal.NewSearchAttributeKeyKeyword("GraphkeepActor")
	OutcomeAttribute = temporal.NewSearchAttributeKeyKeyword("GraphkeepOutcome")
)

// The values of OutcomeAttribute beside an operation's states.
const (
	// OutcomePartial is a success with a failed table.
	OutcomePartial = "partial"
	// OutcomeSkipped is a firing or a submission that was refused.
	OutcomeSkipped = "skipped"
)

const (
	// displayChange marks the histories that end as their operation did, and whose firings wait for a slot.
	displayChange = "true-ends"
	// maxNamed is how many failed tables a result names, and how many deferred ones.
	maxNamed = 20
)

// display is how a workflow may present itself in Temporal's UI.
type display struct {
	// current is false in a history that a worker of the first release began.
	current bool
}

func displayOf(ctx workflow.Context) display {
	return display{workflow.GetVersion(ctx, displayChange, workflow.DefaultVersion, 1) == 1}
}

// showOutcome sets the attribute if the workflow was started with the others. Otherwise Temporal may refuse it.
func (d display) showOutcome(ctx workflow.Context, outcome string) {
	if d.current && workflow.GetTypedSearchAttributes(ctx).ContainsKey(GraphAttribute) {
		_ = workflow.UpsertTypedSearchAttributes(ctx, OutcomeAttribute.ValueSet(outcome)) // a keyword always encodes
	}
}

// Summary is a workflow's result. The record has the rest.
type Summary struct {
	State           contract.OperationState `json:"state,omitzero"`
	PublishedCommit string                  `json:"published_commit,omitzero"`
	Reason          string                  `json:"reason,omitzero"`
	Failed          *Tables                 `json:"failed,omitzero"`
	Deferred        *Tables                 `json:"deferred,omitzero"`
}

// Tables counts a run's tables in one state, and names the first few.
type Tables struct {
	Count uint64   `json:"count"`
	Keys  []string `json:"tables"`
}

func summaryOf(op *contract.Operation) Summary {
	failed, deferred := tablesIn(op.Outcome, contract.TableFailed), tablesIn(op.Outcome, contract.TableDeferred)
	return Summary{op.State, op.PublishedCommit, op.Reason, failed, deferred}
}

// tablesIn returns nil for none.
func tablesIn(outcome contract.Outcome, state contract.TableState) *Tables {
	tables := &Tables{Count: record.CountTables(outcome, state)}
	if tables.Count == 0 {
		return nil
	}
	for _, table := range outcome.Tables {
		if table.Outcome == state && len(tables.Keys) < maxNamed {
			tables.Keys = append(tables.Keys, table.TypeKey)
		}
	}
	return tables
}

func (s Summary) outcome() string {
	if s.State == contract.StateSucceeded && s.Failed != nil {
		return OutcomePartial
	}
	return string(s.State)
}

func (s Summary) details() string {
	if s.Failed == nil {
		return ""
	}
	var names []string
	for _, key := range s.Failed.Keys {
		names = append(names, literal(key))
	}
	return fmt.Sprintf("**Failed tables (%d):** %s", s.Failed.Count, strings.Join(names, ", "))
}
