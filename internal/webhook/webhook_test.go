package webhook

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
)

func TestWhichOperationsHaveAnEvent(t *testing.T) {
	const short = record.StoppedShort + "it had published: the catalog is away"
	failed := contract.Outcome{Tables: []contract.TableOutcome{{Outcome: contract.TableFailed}}}
	counted := contract.Outcome{MoreTables: map[contract.TableState]uint64{contract.TableFailed: 1}}
	deferred := contract.Outcome{Tables: []contract.TableOutcome{{Outcome: contract.TableDeferred}}}
	cancel := &contract.CancellationRequest{By: "someone"}
	for want, operations := range map[string][]contract.Operation{
		"operation.failed": {
			{State: contract.StateFailed, Outcome: failed},
			{State: contract.StateInterrupted},
			{State: contract.StateUnsettled},
		},
		"operation.stopped_short": {{State: contract.StateSucceeded, Reason: short}},
		"table.failed": {
			{State: contract.StateSucceeded, Outcome: failed},
			{State: contract.StateSucceeded, Outcome: counted},
			{State: contract.StateCancelled, Outcome: failed},
		},
		"": {
			{State: contract.StateRunning, Outcome: failed},
			{State: contract.StateSucceeded, Outcome: deferred},
			{State: contract.StateSucceeded, Reason: short, CancellationRequest: cancel},
			{State: contract.StateCancelled},
		},
	} {
		for _, operation := range operations {
			operation.EndedAt = new(time.Now())
			require.Equal(t, want, TypeOf(&operation), "%+v", operation)
		}
	}
}
