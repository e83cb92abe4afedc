// Package workers connects Graphkeep to Temporal: it assembles the worker that
// executes operations, and the client that a front end starts them with.
package workers

import (
	"sync"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/workflows"
)

// deadlockTimeout keeps a busy machine from being mistaken for a workflow that blocks.
const deadlockTimeout = 30 * time.Second

// workflowsByKind holds each kind's workflow, whose Temporal type is the kind's name.
var workflowsByKind = map[contract.OperationKind]func(workflow.Context, operations.Order) (workflows.Summary, error){
	contract.KindOptimize: workflows.Optimize,
	contract.KindRewrite:  workflows.Optimize,
	contract.KindCleanup:  workflows.Cleanup,
}

// registerWorkflows registers every workflow with a worker or a replayer.
func registerWorkflows(registry worker.WorkflowRegistry) {
	for kind, function := range workflowsByKind {
		registry.RegisterWorkflowWithOptions(function, workflow.RegisterOptions{Name: string(kind)})
	}
	registry.RegisterWorkflowWithOptions(workflows.TableTasks, workflow.RegisterOptions{Name: workflows.TableTasksType})
	registry.RegisterWorkflowWithOptions(workflows.Launch, workflow.RegisterOptions{Name: launcherType})
	registry.RegisterWorkflowWithOptions(workflows.Notify, workflow.RegisterOptions{Name: notifyType})
	registry.RegisterWorkflowWithOptions(workflows.Autopilot, workflow.RegisterOptions{Name: workflows.AutopilotType})
}

// NewWorker assembles a worker for the cluster of service, which admits the firings
// of schedules. The caller starts and stops it.
// If Temporal turns it away for good, it stops by itself and calls failed.
func (t *Temporal) NewWorker(service *operations.Service, failed func(error)) worker.Worker {
	options := worker.Options{
		DeadlockDetectionTimeout: deadlockTimeout,
		Interceptors:             []interceptor.WorkerInterceptor{&recordQueries{service: service}},
		// Long enough for a step to hand itself over, and to tell Temporal so.
		WorkerStopTimeout: 10 * time.Second,
		OnFatalError:      failed,
	}
	steps := worker.New(t.client, t.taskQueue, options)
	// An eager activity would stay with the worker that scheduled it, while others are idle.
	options.MaxConcurrentActivityExecutionSize, options.DisableEagerActivities = service.Settings.WorkerTasks(), true
	tasks := worker.New(t.client, workflows.TaskQueueOf(t.taskQueue), options)
	acts := &activities.Activities{
		Cluster: service.Cluster, Log: service.Log, Tasks: service.Settings.WorkerTasks(), CheckPass: service.CheckPass,
	}
	for _, w := range []worker.Worker{steps, tasks} {
		registerWorkflows(w)
		w.RegisterActivity(acts)
	}
	steps.RegisterActivity(&activities.Launcher{Operations: service})
	return pair{steps, tasks}
}

// pair is the worker of operations' steps, which also starts and stops the worker of their tasks.
type pair struct {
	worker.Worker
	tasks worker.Worker
}

func (p pair) Start() error {
	if err := p.tasks.Start(); err != nil {
		return err
	}
	err := p.Worker.Start()
	if err != nil {
		p.tasks.Stop()
	}
	return err
}

func (p pair) Run(interrupt <-chan any) error {
	if err := p.tasks.Start(); err != nil {
		return err
	}
	defer p.tasks.Stop()
	return p.Worker.Run(interrupt)
}

func (p pair) Stop() {
	var stopping sync.WaitGroup
	stopping.Go(p.tasks.Stop)
	p.Worker.Stop()
	stopping.Wait()
}
