package record

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func TestWhenACancellationComesTooLate(t *testing.T) {
	for _, c := range []struct {
		kind  contract.OperationKind
		steps string
		state contract.OperationState
	}{
		{contract.KindCleanup, "claim withdraw cancel finish", contract.StateCancelled},
		{contract.KindCleanup, "claim cancel withdraw finish", contract.StateCancelled},
		{contract.KindCleanup, "claim withdraw finish", contract.StateSucceeded},
		{contract.KindCleanup, "claim cancel publish", contract.StateSucceeded},
		{contract.KindCleanup, "claim cancel withdraw claim2 publish2", contract.StateSucceeded},
		// It drafted again after the withdrawal, and found nothing left to publish.
		{contract.KindOptimize, "claim cancel withdraw finish", contract.StateSucceeded},
	} {
		t.Run(string(c.kind)+" "+c.steps, func(t *testing.T) {
			r := &Record{}
			submission := Submission{theRun.OperationID, "g", "life", "actor", contract.OperationRequest{Kind: c.kind}, Terms{}}
			_, err := r.Admit(submission, theRun.RunID, "nonce", now)
			require.NoError(t, err)
			for step := range strings.FieldsSeq(c.steps) {
				require.NoError(t, transitions[step](r))
			}
			ended := r.Find(theRun.OperationID)
			require.Equal(t, c.state, ended.State)
			require.Equal(t, c.state == contract.StateCancelled, ended.Reason == "cancelled by x")
		})
	}
}
