package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/server"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// directActor is the actor of a commit made on a root, where nobody is authenticated.
const directActor = "direct"

// connect opens a root. A build for tests wraps it, in faults.go.
var connect = storage.Connect

// target is the flags that say where a command works.
type target struct {
	*app
	location, graph string
	catalog         *catalogChoice
	strict          bool
}

func (a *app) targetFlag(command *cobra.Command) *target {
	t := &target{app: a}
	command.Flags().StringVar(&t.location, "target", "", "a server's URL, or a root (default $GRAPHKEEP_TARGET)")
	return t
}

func (a *app) graphFlags(command *cobra.Command) *target {
	t := a.targetFlag(command)
	command.Flags().StringVar(&t.graph, "graph", "", "the graph, if there are several (default $GRAPHKEEP_GRAPH)")
	return t
}

func (t *target) where() string { return cmp.Or(t.location, t.settings.Target) }

func (t *target) served() bool {
	scheme, _, _ := strings.Cut(strings.ToLower(t.where()), "://")
	return !t.catalog.chosen() && strings.Contains(t.where(), "://") && (scheme == "http" || scheme == "https")
}

func (t *target) client() *client.Client { return client.New(t.where(), t.settings.BearerToken) }

func (t *target) store(ctx context.Context) (storage.Store, error) {
	switch {
	case t.where() == "" && t.catalog != nil:
		return nil, usage("--target is needed, which is a server's URL or a root, or else --catalog")
	case t.where() == "":
		return nil, usage("--target is needed: a server's URL, or a root")
	case t.served():
		return nil, usage("this command works on a root, not through a server")
	}
	return connect(ctx, t.where())
}

func (t *target) openCluster(ctx context.Context) (*cluster.Cluster, error) {
	store, err := t.store(ctx)
	if err != nil {
		return nil, err
	}
	c, err := server.OpenRoot(ctx, store, t.settings)
	if errors.Is(err, cluster.ErrNoRoot) {
		err = fmt.Errorf("--target %q is not a server's URL, which starts with http:// or https://, and %w", t.where(), err)
	}
	return c, err
}

// remote returns the chosen graph on a server.
func (t *target) remote(ctx context.Context) (*client.Graph, error) {
	if !t.served() {
		return nil, usage("--target must be a server's URL, such as http://127.0.0.1:8080: only a server keeps operations")
	}
	remote := t.client()
	t.graph = cmp.Or(t.graph, t.settings.Graph)
	if t.graph == "" {
		list, err := remote.Graphs(ctx)
		if err != nil {
			return nil, err
		}
		var names []string
		for _, info := range list.Graphs {
			names = append(names, info.GraphID)
		}
		if t.graph, err = cluster.OnlyGraph(names); err != nil {
			return nil, err
		}
	}
	return remote.Graph(t.graph), nil
}

// direct returns the chosen graph or attached catalog of a root, or the catalog that the flags name.
func (t *target) direct(ctx context.Context) (*direct, error) {
	if t.catalog.chosen() {
		connection, err := t.catalog.connection()
		if err != nil {
			return nil, err
		}
		site, err := cluster.Standalone(connection)
		return &direct{app: t.app, site: site}, err
	}
	c, err := t.openCluster(ctx)
	if err != nil {
		return nil, err
	}
	t.graph = cmp.Or(t.graph, t.settings.Graph)
	state, err := c.State(ctx)
	if err == nil && t.graph == "" {
		t.graph, err = cluster.OnlyGraph(state.Names())
	}
	if err != nil {
		return nil, err
	}
	site, err := c.Site(state, t.graph)
	if err != nil {
		return nil, fmt.Errorf("%w; the root has %q", err, state.Names())
	}
	if t.catalog == nil {
		// The command is one that only a graph has.
		_, err = c.Graph(state, t.graph)
	}
	return &direct{t.app, c, site.Unrecorded()}, err
}

// open returns the chosen graph, wherever it is.
func (t *target) open(ctx context.Context) (graphData, error) {
	if t.served() {
		return t.remote(ctx)
	}
	return t.direct(ctx)
}

// onGraph makes the body of a command that works alike on a root and through a server.
func (t *target) onGraph(body func(ctx context.Context, g graphData, args []string) error) func(*cobra.Command, []string) error {
	return t.action(func(ctx context.Context, args []string) error {
		g, err := t.open(ctx)
		if err != nil {
			return err
		}
		return body(ctx, g, args)
	})
}

// graphData is what a graph offers both on a root and through a server.
type graphData interface {
	Status(context.Context) (contract.Status, error)
	Health(context.Context, contract.HealthQuery) (contract.GraphHealth, error)
	Verify(context.Context, contract.VerifyRequest) (contract.Verification, error)
	LogPage(context.Context, contract.LogQuery) (contract.CommitList, error)
	Load(context.Context, client.LoadOptions, iter.Seq2[client.File, error]) (contract.LoadResult, error)
	Delete(context.Context, contract.DeleteRequest) (contract.DeleteResult, error)
	Rollback(context.Context, contract.RollbackRequest) (contract.RollbackResult, error)
	Schema(context.Context) (contract.GraphSchema, error)
	Export(context.Context, contract.ExportRequest, io.Writer) error
	Get(context.Context, contract.GetRequest) ([]byte, error)
	Neighbors(context.Context, contract.NeighborsRequest) (contract.Neighbors, error)
	DryRun(context.Context, contract.DryRunRequest) (contract.DryRun, error)
	Register(ctx context.Context, namespace []string, name, metadataFile string) (location string, _ error)
}

// direct is a graph or a catalog that is worked on in this process. A catalog may have no cluster.
type direct struct {
	app     *app
	cluster *cluster.Cluster
	site    cluster.Site
}

func (d *direct) Status(ctx context.Context) (contract.Status, error) {
	status, err := maintenance.Status(ctx, d.site.Warehouse(""), d.app.settings.Optimize, true)
	if err != nil {
		return status, err
	}
	return dataset.WithVersion(ctx, d.site.Graph, status)
}

func (d *direct) Health(ctx context.Context, query contract.HealthQuery) (contract.GraphHealth, error) {
	surveyor := health.NewSurveyor(ctx, d.app.settings.Optimize, d.app.log)
	defer func() { _ = surveyor.Close() }() // it cannot fail
	survey, err := surveyor.Survey(ctx, d.site, health.Asked(query))
	if err != nil {
		return contract.GraphHealth{}, err
	}
	return survey.Page(query), nil
}

func (d *direct) Verify(ctx context.Context, request contract.VerifyRequest) (contract.Verification, error) {
	return maintenance.Verify(ctx, d.site.Warehouse(""), request, d.app.log)
}

func (d *direct) LogPage(ctx context.Context, query contract.LogQuery) (contract.CommitList, error) {
	return dataset.Log(ctx, d.site.Graph, query)
}

func (d *direct) Load(ctx context.Context, options client.LoadOptions, files iter.Seq2[client.File, error]) (contract.LoadResult, error) {
	load := dataset.Load{
		Actor: directActor, LoadQuery: contract.LoadQuery(options), TargetBytes: d.app.settings.Optimize.TargetFileBytes,
	}
	return load.Run(ctx, d.site.Graph, func(yield func(dataset.Input, error) bool) {
		files(func(file client.File, err error) bool { return yield(dataset.Input(file), err) })
	})
}

func (d *direct) Delete(ctx context.Context, request contract.DeleteRequest) (contract.DeleteResult, error) {
	return dataset.Delete(ctx, d.site.Graph, directActor, request)
}

func (d *direct) Rollback(ctx context.Context, request contract.RollbackRequest) (contract.RollbackResult, error) {
	return dataset.Rollback{Actor: directActor, Request: request}.Run(ctx, d.site.Graph)
}

func (d *direct) Schema(ctx context.Context) (contract.GraphSchema, error) {
	return dataset.Schema(ctx, d.site.Graph)
}

func (d *direct) Export(ctx context.Context, request contract.ExportRequest, out io.Writer) error {
	return dataset.Export(ctx, d.site.Graph, request, out)
}

func (d *direct) Get(ctx context.Context, request contract.GetRequest) ([]byte, error) {
	return dataset.Get(ctx, d.site.Graph, request)
}

func (d *direct) Neighbors(ctx context.Context, request contract.NeighborsRequest) (contract.Neighbors, error) {
	return dataset.Neighbors(ctx, d.site.Graph, request)
}

func (d *direct) DryRun(ctx context.Context, request contract.DryRunRequest) (contract.DryRun, error) {
	return d.optimize(request.Tables, request.Rewrite).DryRun(ctx)
}

func (d *direct) optimize(tables []string, options *contract.RewriteOptions) *maintenance.Optimize {
	run := about(contract.KindOptimize)
	if options != nil {
		run.Kind = string(contract.KindRewrite)
	}
	return &maintenance.Optimize{
		Warehouse: d.site.Warehouse(run.Nonce), Bounds: d.app.settings.Optimize, Tables: tables, Options: options,
		About: run, Log: d.app.log, Tasks: d.app.settings.WorkerTasks(),
	}
}

func about(kind contract.OperationKind) warehouse.About {
	return warehouse.About{Actor: directActor, Kind: string(kind), Nonce: graph.NewID()}
}
