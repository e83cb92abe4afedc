package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

// runForIsDirect is so because the request of an optimize has no field for it.
const runForIsDirect = "is for a root or --catalog; a server takes it from its setting GRAPHKEEP_OPTIMIZE_RUN_SECONDS"

func (a *app) optimize() *cobra.Command {
	command := &cobra.Command{
		Use: "optimize", Short: "Merge small fragments, fold deletes in and refresh the indexes", Args: cobra.NoArgs,
		Long: "A graph gets one commit, and an attached catalog one for each table.\n" +
			"Through a server the run is recorded under an id, which is printed before it is sent.\n" +
			"It exits 0 if the run succeeded, 1 if it was refused, failed, cancelled or interrupted,\n" +
			"2 if its end is not known, 3 under --strict if a table failed,\n" +
			"4 if the id belongs to another request, and 75 if no slot is free for it.",
		Example: "  graphkeep optimize --catalog lake\n  graphkeep optimize --target http://127.0.0.1:8080\n  graphkeep optimize --target ./data --tables node:Person --dry-run",
	}
	t := a.siteFlags(command)
	w := t.waitFlags(command)
	var request contract.OptimizeRequest
	var hold duration
	command.Flags().StringSliceVar(&request.Tables, "tables", nil, tablesHelp)
	command.Flags().Var(&hold, "max-gate-hold", "how long the run keeps starting tables, and writers may wait")
	dryRun := command.Flags().Bool("dry-run", false, "show what would be rewritten and why, and write nothing")
	var runFor time.Duration
	runForFlag(command.Flags(), ". It "+runForIsDirect, func(limit time.Duration) { runFor = limit })
	boundFlags := a.boundFlags(command)
	for _, name := range []string{"tables", "max-gate-hold", "dry-run"} {
		command.MarkFlagsMutuallyExclusive("operation", name)
	}

	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		a.settings.Optimize.RunFor = cmp.Or(runFor, a.settings.Optimize.RunFor)
		misplaced := refuseFlags(command, "needs a server as --target", waitFlagNames...)
		if t.served() {
			misplaced = cmp.Or(
				refuseFlags(command, "is for a root or --catalog; a server applies its own bounds", boundFlags...),
				refuseFlags(command, runForIsDirect, "run-for"))
		}
		switch {
		case misplaced != nil:
			return misplaced
		case command.Flags().Changed("tables") && len(request.Tables) == 0:
			return usage("--tables is empty; leave it out to optimize every table")
		case *dryRun:
			return t.dryRun(ctx, contract.DryRunRequest{Tables: request.Tables})
		case !t.served():
			return t.optimizeDirect(ctx, request.Tables, nil, hold)
		}
		return w.run(ctx, func(ctx context.Context, g *client.Graph, id string, options client.WaitOptions) (contract.OperationEnvelope, error) {
			request.OperationID, request.MaxGateHoldMS = id, hold.milliseconds()
			return g.Optimize(ctx, request, options)
		})
	})
	return command
}

// boundFlags gives each setting that bounds a run a flag, and returns their names.
func (a *app) boundFlags(command *cobra.Command) (names []string) {
	for _, setting := range config.All() {
		if bound, ok := strings.CutPrefix(setting.Name, "OPTIMIZE_"); ok && !strings.HasSuffix(bound, "_SECONDS") {
			name := strings.ReplaceAll(strings.ToLower(bound), "_", "-")
			names = append(names, name)
			command.Flags().Func(name, "on a root or --catalog, `VALUE`: "+setting.Help, func(value string) error {
				a.overrides[setting.Name] = value
				return setting.Check(value)
			})
			if setting.Default == "false" {
				command.Flags().Lookup(name).NoOptDefVal = "true"
			}
		}
	}
	return names
}

func (t *target) dryRun(ctx context.Context, request contract.DryRunRequest) error {
	g, err := t.open(ctx)
	if err != nil {
		return err
	}
	report, err := g.DryRun(ctx, request)
	if err != nil {
		return err
	}
	return t.print(report, func(p page) {
		p.tables(contract.Outcome{Tables: report.Tables, Previewed: new(true)}, true)
		p.settings(report.Settings)
		p.line("this is what a run%s would do; nothing was written", ofCommit("on", report.Commit))
	})
}

func (t *target) optimizeDirect(ctx context.Context, tables []string, options *contract.RewriteOptions, hold duration) error {
	d, err := t.direct(ctx)
	if err != nil {
		return err
	}
	run, bar := d.optimize(tables, options), t.progressBar()
	// A direct run leaves no position to resume at, so it visits every table unless told otherwise.
	run.Bounds.GateHold = maintenance.Untimed
	if hold.value != nil {
		run.Bounds.GateHold = *hold.value
	}
	run.Progress = func(progress contract.Progress) { bar.show("running", &progress) }
	result, err := run.Run(ctx)
	bar.clear()
	if errors.Is(err, context.Canceled) && !d.site.Attached() {
		return errors.New("stopped; nothing was published")
	}
	return t.endDirect(ctx, d, result, err)
}
