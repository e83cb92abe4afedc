package workers

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/workflows"
)

// autopilotQueue is apart from the operations', so that workers of the first release never take its tasks, and an
// embedded server does not end its workflows as leftovers.
func (t *Temporal) autopilotQueue() string { return t.taskQueue + "-autopilot" }

// WakeAutopilot starts a subject's workflow, or cuts its pause short.
func (t *Temporal) WakeAutopilot(ctx context.Context, subject autopilot.Subject) error {
	options := client.StartWorkflowOptions{
		TaskQueue: t.autopilotQueue(), StaticSummary: "autopilot of graph " + subject.Graph,
	}
	id := workflows.AutopilotType + "-" + subject.Graph + "-" + subject.Lifetime
	_, err := t.client.SignalWithStartWorkflow(ctx, id, workflows.WakeSignal, nil, options, workflows.AutopilotType, subject)
	return err
}

// StartAutopilots starts the worker of the autopilots' passes.
func (t *Temporal) StartAutopilots(service *autopilot.Service) (stop func(), err error) {
	w := worker.New(t.client, t.autopilotQueue(), worker.Options{
		DeadlockDetectionTimeout: deadlockTimeout, WorkerStopTimeout: 10 * time.Second,
	})
	registerWorkflows(w)
	w.RegisterActivity(&activities.Pilot{Autopilot: service})
	if err := w.Start(); err != nil {
		return nil, fmt.Errorf("start the worker of the autopilot: %w", err)
	}
	return w.Stop, nil
}
