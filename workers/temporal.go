package workers

import (
	"context"
	"fmt"
	"log/slog"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// Temporal is a connection to the Temporal namespace of one cluster.
type Temporal struct {
	client    client.Client
	namespace string
	taskQueue string
}

// Connection says how to reach Temporal.
type Connection struct {
	Address   string
	Namespace string
	// Ledger is the cluster's id. It names the task queue, so that no worker ever
	// takes a task that is meant for another root.
	Ledger string
	Log    *slog.Logger
}

// Dial connects to Temporal.
func Dial(ctx context.Context, connection Connection) (*Temporal, error) {
	c, err := client.DialContext(ctx, client.Options{
		HostPort:  connection.Address,
		Namespace: connection.Namespace,
		// The default holds the host's name, which would end up in every history.
		Identity: "graphkeep-" + graph.NewID(),
		Logger:   sdklog.NewStructuredLogger(slog.New(quiet{connection.Log.Handler()})),
	})
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal at %s: %w", connection.Address, err)
	}
	return &Temporal{c, connection.Namespace, "graphkeep-" + connection.Ledger}, nil
}

// Close ends the connection.
func (t *Temporal) Close() { t.client.Close() }

// Identity tells this Temporal cluster and namespace from every other.
func (t *Temporal) Identity(ctx context.Context) (string, error) {
	described, err := t.client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.namespace})
	if err != nil {
		return "", fmt.Errorf("describe Temporal namespace %q: %w", t.namespace, err)
	}
	return fmt.Sprintf("namespace %s with id %s", t.namespace, described.GetNamespaceInfo().GetId()), nil
}

// quiet lets the SDK's routine messages through only at the debug level.
type quiet struct{ slog.Handler }

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	if level < slog.LevelWarn {
		level = slog.LevelDebug
	}
	return q.Handler.Enabled(ctx, level)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
