package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/webhook"
	"github.com/graphkeep/graphkeep/workflows"
)

const (
	// notifyType is the Temporal type of a webhook's workflow.
	notifyType = "notify"
	// noticeInterval is how often the record is searched for failures.
	noticeInterval = 2 * time.Second
	// settleInterval is how often that search first asks Temporal and the catalogs whether open runs have ended.
	settleInterval = 30 * time.Second
	// noticeWindow is how old a failure may be. Temporal, which remembers that one has had its workflow, is assumed
	// to keep closed workflows for longer.
	noticeWindow = 23 * time.Hour
)

// StartWebhooks sends one for each operation that fails or has a failed table. It watches the record, since a run
// that was interrupted has no workflow left to do so. Only the processes that know the address poll their queue.
func (t *Temporal) StartWebhooks(service *operations.Service, to *webhook.Receiver) (stop func(), err error) {
	watcher := &failureWatcher{client: t.client, queue: t.taskQueue + "-webhooks", service: service}
	sender := worker.New(t.client, watcher.queue, worker.Options{
		DeadlockDetectionTimeout: deadlockTimeout,
		// An attempt that was cut off would be made again, though it may have arrived.
		WorkerStopTimeout: webhook.SendTimeout,
	})
	sender.RegisterWorkflowWithOptions(workflows.Notify, workflow.RegisterOptions{Name: notifyType})
	sender.RegisterActivity(&activities.Notifier{Operations: service, Receiver: to})
	if err := sender.Start(); err != nil {
		return nil, fmt.Errorf("start the worker of webhooks: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { watcher.watch(ctx) })
	return func() {
		cancel()
		watching.Wait()
		sender.Stop()
	}, nil
}

// failureWatcher starts the workflow of each failure. Any number may run at once.
type failureWatcher struct {
	client    client.Client
	queue     string
	service   *operations.Service
	settledAt time.Time
	// noticed holds the retained operations whose workflow is known to have been started.
	noticed map[string]bool
}

func (w *failureWatcher) watch(ctx context.Context) {
	for failing := false; ctx.Err() == nil; _ = storage.Sleep(ctx, noticeInterval) {
		err := w.look(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			w.service.Log.WarnContext(ctx, "webhooks are held up", "error", err)
		}
		failing = err != nil
	}
}

func (w *failureWatcher) look(ctx context.Context) error {
	ended, err := w.ended(ctx)
	if err != nil {
		return err
	}
	noticed := map[string]bool{}
	for _, entry := range ended {
		if webhook.TypeOf(&entry.Operation) == "" || time.Since(*entry.EndedAt) > noticeWindow {
			continue
		}
		if !w.noticed[entry.OperationID] {
			if err := w.notify(ctx, entry); err != nil {
				return err
			}
		}
		noticed[entry.OperationID] = true
	}
	w.noticed = noticed
	return nil
}

func (w *failureWatcher) ended(ctx context.Context) ([]*record.Entry, error) {
	if time.Since(w.settledAt) > settleInterval {
		w.settledAt = time.Now()
		return w.service.Ended(ctx)
	}
	current, err := w.service.Cluster.Record.Read(ctx)
	if err != nil {
		return nil, err
	}
	return current.Terminal, nil
}

// notify starts nothing if the operation has had its workflow, from this process or another.
func (w *failureWatcher) notify(ctx context.Context, entry *record.Entry) error {
	options := client.StartWorkflowOptions{
		ID: "notify-" + entry.OperationID, TaskQueue: w.queue,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		StaticSummary:         "webhook for operation " + entry.OperationID,
	}
	notice := activities.Notice{Graph: entry.Graph, OperationID: entry.OperationID}
	if _, err := w.client.ExecuteWorkflow(ctx, options, notifyType, notice); err != nil {
		return fmt.Errorf("start the webhook of operation %s: %w", entry.OperationID, err)
	}
	return nil
}
