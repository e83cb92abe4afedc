package workers

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/workflows"
)

// nondeterminism is the SDK's code for a workflow that differs from its history.
const nondeterminism = "TMPRL1100"

var silent = sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))

// A history that no longer replays is a run that an upgrade would strand. Guard
// the change with workflow.GetVersion; do not record the history again.
func TestRecordedHistoriesReplay(t *testing.T) {
	histories, err := filepath.Glob("testdata/*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, histories)
	for _, file := range histories {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		history, err := client.HistoryFromJSON(bytes.NewReader(text), client.HistoryJSONOptions{})
		require.NoError(t, err)
		// A child's id is made from its parent's.
		started := history.Events[0].GetWorkflowExecutionStartedEventAttributes()
		options := worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.WorkflowId}}
		replayer := worker.NewWorkflowReplayer()
		registerWorkflows(replayer)
		require.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(silent, history, options), file)
	}
}

func TestReplayNoticesOtherSteps(t *testing.T) {
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(workflows.Cleanup, workflow.RegisterOptions{Name: "optimize"})
	require.ErrorContains(t, replayer.ReplayWorkflowHistoryFromJSONFile(silent, "testdata/v1/published.json"), nondeterminism)
}
