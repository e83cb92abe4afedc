package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
)

const (
	// readTimeout is within the ten seconds that Prometheus gives a scrape by default.
	readTimeout  = 8 * time.Second
	graphReaders = 16
)

// reading is the figures of a root at one scrape.
type reading struct{ *prometheus.Registry }

func (r reading) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{Name: "graphkeep_" + name, Help: help}, labels)
}

// Root reads the record, each graph's head and each autopilot. It waits for no table, and writes
// nothing. What cannot be read is left out, and graphkeep_root_readable says so.
func Root(ctx context.Context, pilots *autopilot.Service, log *slog.Logger) prometheus.Gatherer {
	c := pilots.Operations.Cluster
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r := reading{prometheus.NewRegistry()}
	readable := r.gauge("root_readable", "Whether this scrape could read the record and every graph.").WithLabelValues()
	state, err := c.State(ctx)
	if err == nil {
		err = errors.Join(r.record(ctx, c, state), r.graphs(ctx, c, state), r.autopilots(ctx, pilots))
		r.health(pilots, state)
	}
	if err != nil {
		log.WarnContext(ctx, "the metrics of the root are incomplete", "error", err)
	} else {
		readable.Set(1)
	}
	return r
}

func (r reading) graphs(ctx context.Context, c *cluster.Cluster, state *cluster.State) error {
	var (
		fragments = r.gauge("graph_fragments", "Data files at the head of main.", "graph")
		bytes     = r.gauge("graph_bytes", "Size of the tables at the head of main.", "graph")
		tables    = r.gauge("graph_tables", "Tables at the head of main.", "graph")
	)
	known := r.gauge("graph_info", "1 for each graph and each attached catalog.", "graph")
	for _, name := range state.Names() {
		known.WithLabelValues(name).Set(1)
	}
	// One damaged graph must not hide the others, so its error is a result.
	failures, err := pipeline.Map(ctx, state.GraphNames(), graphReaders, func(ctx context.Context, name string) (failure, _ error) {
		g := c.Lifetime(name, state.Graphs[name])
		var entries []graph.Entry
		if err := g.View(ctx, func(_ graph.Ref, head *graph.Commit) (err error) {
			entries, err = g.Entries(ctx, head)
			return err
		}); err != nil {
			return fmt.Errorf("graph %s: %w", name, err), nil
		}
		var sum graph.Counts
		for _, entry := range entries {
			sum.Fragments += entry.Fragments
			sum.Bytes += entry.Bytes
		}
		fragments.WithLabelValues(name).Set(float64(sum.Fragments))
		bytes.WithLabelValues(name).Set(float64(sum.Bytes))
		tables.WithLabelValues(name).Set(float64(len(entries)))
		return nil, nil
	})
	return errors.Join(append(failures, err)...)
}

func (r reading) record(ctx context.Context, c *cluster.Cluster, state *cluster.State) error {
	if c.Record == nil {
		return nil
	}
	current, err := c.Record.Read(ctx)
	if err != nil {
		return err
	}
	r.gauge("unresolved_publications", "Publications in doubt.").WithLabelValues().Set(float64(len(current.Unresolved)))
	age := r.gauge("active_operation_age_seconds", "Time since the oldest active operation was accepted, or 0.").
		WithLabelValues()
	if current.Active != nil {
		age.Set(time.Since(current.Active.AcceptedAt).Seconds())
	}
	retained := r.gauge("operations", "Operations that the record retains.", "kind", "state")
	for _, kind := range contract.OperationKind("").Values() {
		for _, state := range contract.OperationState("").Values() {
			retained.WithLabelValues(kind, state)
		}
	}
	for _, entry := range current.Entries() {
		retained.WithLabelValues(string(entry.Request.Kind), string(entry.State)).Inc()
	}

	troubles := r.gauge("table_trouble", "1 for a table that the last run to reach it left failed or deferred.",
		"graph", "kind", "table", "outcome")
	for _, t := range current.Troubles {
		if state.Graphs[t.Graph] == t.Lifetime {
			troubles.WithLabelValues(t.Graph, string(t.Kind), t.Table, string(t.Outcome)).Set(1)
		}
	}

	last := r.lastRuns()
	// The callers' operations and the server's own are evicted apart. So an entry before these may have outlasted
	// a later run of its graph, and would bring back a failure that is over.
	for _, entry := range current.Terminal[max(len(current.Terminal)-record.MaxTerminal, 0):] {
		if state.Graphs[entry.Graph] == entry.SchemaIdentityDomain {
			last.replace(&entry.Operation)
		}
	}
	return nil
}

// lastRuns describes the operation of each graph and kind that ended last.
type lastRuns struct{ state, success, tables, gateHold *prometheus.GaugeVec }

func (r reading) lastRuns() lastRuns {
	return lastRuns{
		r.gauge("last_operation_state", "1 for the state in which the last operation ended.", "graph", "kind", "state"),
		r.gauge("last_success_timestamp_seconds", "When the last successful operation ended. A preview is none.", "graph", "kind"),
		r.gauge("last_optimize_tables", "Tables by their outcome in the last successful optimize.", "graph", "outcome"),
		r.gauge("last_optimize_gate_hold_seconds", "How long the last successful optimize made writers wait.", "graph"),
	}
}

func (l lastRuns) replace(op *contract.Operation) {
	kind := string(op.Request.Kind)
	l.state.DeletePartialMatch(prometheus.Labels{"graph": op.Graph, "kind": kind})
	l.state.WithLabelValues(op.Graph, kind, string(op.State)).Set(1)
	finished, err := operations.AsFinished(op)
	if err != nil || op.State != contract.StateSucceeded || record.Previewed(op.Outcome) {
		return
	}
	l.success.WithLabelValues(op.Graph, kind).Set(float64(finished.EndedAt().Unix()))
	if op.Request.Kind != contract.KindOptimize {
		return
	}
	figures := finished.Trace().Metrics
	for _, outcome := range contract.TableState("").Values() {
		l.tables.WithLabelValues(op.Graph, outcome).Set(figures["tables_"+outcome])
	}
	l.gateHold.WithLabelValues(op.Graph).Set(figures["gate_hold_ms"] / 1000)
}
