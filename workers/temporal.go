package workers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdklog "go.temporal.io/sdk/log"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/metrics"
)

// Temporal is a connection to the Temporal namespace of one cluster.
type Temporal struct {
	client        client.Client
	namespace     string
	taskQueue     string
	hasAttributes atomic.Bool
}

// Connection says how to reach Temporal.
type Connection struct {
	Address string
	// External takes the namespace, TLS and API key from Temporal's own variables and
	// profiles. Otherwise they are ignored, and the namespace is "default".
	External bool
	// Ledger is the cluster's id. It names the task queue, so that no worker ever
	// takes a task that is meant for another root.
	Ledger string
	Log    *slog.Logger
}

// Dial connects to Temporal.
func Dial(ctx context.Context, connection Connection) (*Temporal, error) {
	var options client.Options
	if connection.External {
		var err error
		if options, err = envconfig.LoadDefaultClientOptions(); err != nil {
			return nil, fmt.Errorf("read the TEMPORAL_ variables and profile: %w", err)
		}
	}
	options.HostPort, options.Namespace = connection.Address, cmp.Or(options.Namespace, client.DefaultNamespace)
	// The default holds the host's name, which would end up in every history.
	options.Identity = "graphkeep-" + graph.NewID()
	options.Logger = sdklog.NewStructuredLogger(slog.New(quiet{connection.Log.Handler()}))
	options.MetricsHandler = metrics.Temporal()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal at %s: %w", connection.Address, err)
	}
	return &Temporal{client: c, namespace: options.Namespace, taskQueue: "graphkeep-" + connection.Ledger}, nil
}

// Close ends the connection.
func (t *Temporal) Close() { t.client.Close() }

// WorkflowsURL is where a Temporal UI lists the namespace's workflows. It is empty if the UI's address is.
func (t *Temporal) WorkflowsURL(ui string) string {
	if ui == "" {
		return ""
	}
	return strings.TrimRight(ui, "/") + "/namespaces/" + url.PathEscape(t.namespace) + "/workflows"
}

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
