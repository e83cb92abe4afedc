package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
)

func (a *app) cleanup() *cobra.Command {
	command := &cobra.Command{
		Use: "cleanup", Short: "Expire old snapshots and commits, and delete the files that nothing needs", Args: cobra.NoArgs,
		Long: "Snapshots expire by each table's history.expire properties, or by --older-than and --retain-last.\n" +
			"A graph's commit is dropped only if it is outside the newest --keep and older than --older-than, whichever\n" +
			"are given; with neither, older than 7 days. The head always stays. Without --confirm, cleanup only previews.",
		Example: "  graphkeep cleanup --catalog lake --older-than 7d --orphans --confirm\n" +
			"  graphkeep cleanup --target ./data --keep 10 --older-than 1d --confirm",
	}
	t := a.siteFlags(command)
	w := t.waitFlags(command)
	options := cleanupFlags(command)
	for _, name := range cleanupFlagNames {
		command.MarkFlagsMutuallyExclusive("operation", name)
	}
	var tables []string
	command.Flags().StringSliceVar(&tables, "tables", nil, tablesHelp)
	command.MarkFlagsMutuallyExclusive("operation", "tables")

	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		request := options.request()
		request.Tables = tables
		if command.Flags().Changed("tables") && len(tables) == 0 {
			return usage("--tables is empty; leave it out to clean every table")
		}
		if t.served() {
			return w.run(ctx, func(ctx context.Context, g *client.Graph, id string, options client.WaitOptions) (contract.OperationEnvelope, error) {
				request.OperationID = id
				return g.Cleanup(ctx, request, options)
			})
		}
		if err := refuseFlags(command, "needs a server as --target", waitFlagNames...); err != nil {
			return err
		}
		return t.cleanupDirect(ctx, request.Recorded())
	})
	return command
}

var cleanupFlagNames = []string{
	"keep", "older-than", "retain-last", "orphans", "orphans-older-than", "allow-young-orphans", "confirm",
}

// cleanupOptions is the flags that a cleanup and its schedule share.
type cleanupOptions struct {
	flags            *pflag.FlagSet
	given            contract.CleanupRequest
	keep, retainLast uint64
	age, orphanAge   duration
}

func cleanupFlags(command *cobra.Command) *cleanupOptions {
	o := &cleanupOptions{flags: command.Flags()}
	o.flags.Uint64Var(&o.keep, "keep", 0, "keep a graph's newest `N` commits")
	o.flags.Var(&o.age, "older-than", "keep snapshots and commits younger than this"+durationHelp)
	o.flags.Uint64Var(&o.retainLast, "retain-last", 0, "keep the newest `N` snapshots of each branch")
	o.flags.BoolVar(&o.given.Orphans, "orphans", false, "in an attached catalog, also delete old files that nothing names")
	o.flags.Var(&o.orphanAge, "orphans-older-than", "how old those must be (default 3d, or --older-than if that is longer)")
	o.flags.BoolVar(&o.given.AllowYoungOrphans, "allow-young-orphans", false,
		"let that be under a day, which is safe only while nothing writes")
	o.flags.BoolVar(&o.given.Confirm, "confirm", false, "really delete")
	return o
}

func (o *cleanupOptions) request() contract.CleanupRequest {
	request := o.given
	request.OlderThanMS, request.OrphansOlderThanMS = o.age.milliseconds(), o.orphanAge.milliseconds()
	if o.flags.Changed("keep") {
		request.Keep = &o.keep
	}
	if o.flags.Changed("retain-last") {
		request.RetainLast = &o.retainLast
	}
	return request
}

func (t *target) cleanupDirect(ctx context.Context, request contract.OperationRequest) error {
	d, err := t.direct(ctx)
	if err != nil {
		return err
	}
	if err := reclaim.CheckRequest(request, d.site.Attached()); err != nil {
		return usageError{err}
	}
	bar, run := t.progressBar(), d.cleanGraph
	if d.site.Attached() {
		run = d.cleanCatalog
	}
	result, err := run(ctx, request, func(progress contract.Progress) { bar.show("running", &progress) })
	bar.clear()
	return t.endDirect(ctx, d, result, err)
}

func (d *direct) cleanGraph(
	ctx context.Context, request contract.OperationRequest, progress func(contract.Progress),
) (record.Result, error) {
	g := d.site.Graph
	cleanup := reclaim.Cleanup{
		Graph: g, Keep: request.Keep, OlderThanMS: request.OlderThanMS, RetainLast: request.RetainLast,
		Tables: request.Tables, Rules: d.site.Warehouse("").Rules(), Confirm: *request.Confirm,
		Grace: d.app.settings.CleanupGrace, About: about(contract.KindCleanup), Runs: d.cluster.OpenRuns(g, ""),
		Log: d.app.log, Progress: progress,
	}
	return cleanup.Run(ctx)
}

func (d *direct) cleanCatalog(ctx context.Context, request contract.OperationRequest, progress func(contract.Progress)) (_ record.Result, err error) {
	cleanup := reclaim.CatalogCleanup{Request: request, About: about(contract.KindCleanup), Log: d.app.log, Progress: progress}
	cleanup.Catalog = d.site.Catalog(cleanup.About.Nonce)
	if d.cluster != nil {
		if cleanup.OpenRuns, err = d.cluster.OpenNonces(ctx, d.site); err != nil {
			return record.Result{}, err
		}
	}
	return cleanup.Run(ctx)
}
