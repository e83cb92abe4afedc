package system

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/temporalproto"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

var recordHistories = flag.String("record-histories", "", "add a set of histories under this `name` to those that package workers replays")

// Add a set when a workflow changes. The older sets stay: they are the runs in flight during an upgrade.
func TestRecordHistories(t *testing.T) {
	if *recordHistories == "" {
		t.Skip("this test writes testdata, and needs -record-histories")
	}
	r, dir := newRig(t, ""), filepath.Join("..", "..", "workers", "testdata", *recordHistories)
	require.NoError(t, os.MkdirAll(dir, 0o750))
	save := func(name, id string) {
		events := r.history(id, "")
		for _, event := range events {
			// A worker's own queue is named after its host.
			if scheduled := event.GetWorkflowTaskScheduledEventAttributes(); scheduled.GetTaskQueue().GetKind() == enums.TASK_QUEUE_KIND_STICKY {
				scheduled.TaskQueue = &taskqueue.TaskQueue{Name: "sticky", Kind: enums.TASK_QUEUE_KIND_STICKY}
			}
		}
		data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&history.History{Events: events})
		require.NoError(t, err)
		writeFile(t, dir, name+".json", string(data)+"\n")
	}
	saveEnded := func(name, id string) {
		_ = r.awaitWorkflow(id) // every sort of end is wanted
		save(name, id)
	}

	id := r.submitUntil(r.faults.stallBefore(writesFragment))
	save("rewriting", id)
	r.cancel(id)
	saveEnded("signalled", id)
	id = r.submitUntil(r.faults.stallBefore(writesFragment))
	require.NoError(t, r.temporal().CancelWorkflow(t.Context(), id, ""))
	saveEnded("cancelled", id)

	r.faults.fail(writesFragment, syscall.ENOSPC)
	saveEnded("failed", r.submit())
	r.faults.fail(writesRecord, syscall.ENOSPC)
	id = client.NewOperationID()
	r.post(id)
	saveEnded("refused", id)
	r.faults.intercept(nil)
	saveEnded("published", r.submit())

	id = client.NewOperationID()
	_, err := r.graph("janitor").SubmitCleanup(t.Context(), contract.CleanupRequest{OperationID: id, Confirm: true})
	require.NoError(t, err)
	saveEnded("cleanup", id)

	r.kill()
	r.serve(smallTarget)
	addCities(r.data, 200)
	id = r.submit()
	saveEnded("spread", id)
	for _, event := range r.history(id, "") {
		if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child != nil {
			save("tasks", child.GetWorkflowExecution().GetWorkflowId())
		}
	}

	r.kill()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	r.serve("GRAPHKEEP_WEBHOOK_URL="+receiver.URL, "GRAPHKEEP_WEBHOOK_SECRET="+strings.Repeat("abcd", 8))
	saveEnded("notified", "notify-"+parse[struct {
		ID string `json:"operation_id"`
	}](t, r.awaitLine("webhook delivered")).ID)

	r.fragment()
	held := r.faults.stallBefore(writesFragment)
	r.submitUntil(held)
	r.createSchedule("scheduler", everySecond)
	launcher := fmt.Sprintf("graphkeep-%s-often-", r.record().Terminal[0].SchemaIdentityDomain)
	save("skipped", launcher+r.awaitSkipped(contract.CodeTooManyRequests).At.Format(time.RFC3339))
	held.release()
	due := r.awaitFiring("submitted", func(f contract.Firing) bool { return f.Outcome == contract.FiringSubmitted }).At
	save("launched", launcher+due.Format(time.RFC3339))

	r.switchOn("scheduler")
	r.awaitPasses(2)
	_, err = r.graph("scheduler").SetAutopilot(t.Context(), contract.AutopilotRequest{})
	require.NoError(t, err)
	saveEnded("autopilot", r.autopilotWorkflow())
}
