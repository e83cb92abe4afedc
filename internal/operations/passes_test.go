package operations

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// Roots hold these keys. If a schedule's changed with a release, the schedule would never fire again.
func TestTheKeyOfASchedulesPassNeverChanges(t *testing.T) {
	request := contract.OperationRequest{Kind: contract.KindCleanup, Keep: new(uint64(3)), Confirm: new(true)}
	standing := Standing{contract.ScheduleRequest{Name: "a", Cron: "@daily", Request: request}, "g", "life", "janitor"}
	const digest = "6b3cb6a52527ba28bac82c7c8853ced15f5b6056e66514cd418450dfcc1fc122"
	require.Equal(t, "passes/schedules/life/a/"+digest, standing.pass())
}
