// Package workers connects Graphkeep to Temporal: it assembles the worker that
// executes operations, and the client that a front end starts them with.
package workers

import (
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/workflows"
)

// workflowsByKind holds each kind's workflow, whose Temporal type is the kind's name.
var workflowsByKind = map[contract.OperationKind]func(workflow.Context, operations.Order) (workflows.Summary, error){
	contract.KindOptimize: workflows.Optimize,
	contract.KindCleanup:  workflows.Cleanup,
}

// registerWorkflows registers every workflow with a worker or a replayer.
func registerWorkflows(registry worker.WorkflowRegistry) {
	for kind, function := range workflowsByKind {
		registry.RegisterWorkflowWithOptions(function, workflow.RegisterOptions{Name: string(kind)})
	}
	registry.RegisterWorkflowWithOptions(workflows.Launch, workflow.RegisterOptions{Name: launcherType})
}

// NewWorker assembles a worker for the cluster of service, which admits the firings
// of schedules. The caller starts and stops it.
// If Temporal turns it away for good, it stops by itself and calls failed.
func (t *Temporal) NewWorker(service *operations.Service, failed func(error)) worker.Worker {
	w := worker.New(t.client, t.taskQueue, worker.Options{
		// A busy machine must not be mistaken for a workflow that blocks.
		DeadlockDetectionTimeout: 30 * time.Second,
		// Long enough for a step to hand itself over, and to tell Temporal so.
		WorkerStopTimeout: 10 * time.Second,
		OnFatalError:      failed,
	})
	registerWorkflows(w)
	w.RegisterActivity(&activities.Activities{Cluster: service.Cluster, Log: service.Log})
	w.RegisterActivity(&activities.Launcher{Operations: service})
	return w
}
