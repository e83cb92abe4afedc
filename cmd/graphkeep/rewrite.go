package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

func (a *app) rewrite() *cobra.Command {
	command := &cobra.Command{
		Use: "rewrite", Short: "Lay some tables out anew: cluster them, split large files, and move rows to the current partition spec",
		Long: "It does what optimize does, and also what that leaves for being too costly. It exits as optimize does.",
		Example: "  graphkeep rewrite --catalog lake --tables db.events --cluster-by country,user_id --dry-run\n" +
			`  graphkeep rewrite --target ./data --tables db.events --where "day >= '2024-01-01'" --target-file-bytes 512MB`,
		Args: cobra.NoArgs,
	}
	t := a.siteFlags(command)
	w := t.waitFlags(command)
	var tables []string
	command.Flags().StringSliceVar(&tables, "tables", nil, tablesHelp)
	options := rewriteFlags(command.Flags())
	dryRun := command.Flags().Bool("dry-run", false, "show what would be rewritten and what that buys, and write nothing")
	command.MarkFlagsOneRequired("tables", "operation")
	for _, name := range []string{"tables", "where", "cluster-by", "target-file-bytes", "all", "run-for", "dry-run"} {
		command.MarkFlagsMutuallyExclusive("operation", name)
	}

	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		if command.Flags().Changed("where") && options.Where == "" {
			return usage("--where is empty; leave it out to take every file")
		}
		if err := maintenance.CheckRewrite(tables, *options); err != nil && w.observe == "" {
			return usageError{err}
		}
		misplaced := refuseFlags(command, "needs a server as --target", waitFlagNames...)
		switch {
		case misplaced != nil && !t.served():
			return misplaced
		case *dryRun:
			return t.dryRun(ctx, contract.DryRunRequest{Tables: tables, Rewrite: options})
		case !t.served():
			return t.optimizeDirect(ctx, tables, options, duration{})
		}
		return w.run(ctx, func(ctx context.Context, g *client.Graph, id string, wait client.WaitOptions) (contract.OperationEnvelope, error) {
			return g.Rewrite(ctx, contract.RewriteRequest{
				OperationID: id, Tables: tables,
				Where: options.Where, ClusterBy: options.ClusterBy, TargetFileBytes: options.TargetFileBytes, All: options.All,
				RunForMS: options.RunForMS,
			}, wait)
		})
	})
	return command
}

// rewriteFlags adds the flags that a rewrite and its schedule share.
func rewriteFlags(flags *pflag.FlagSet) *contract.RewriteOptions {
	options := &contract.RewriteOptions{}
	flags.StringVar(&options.Where, "where", "", "only the files that may hold a row which meets this SQL `condition`")
	flags.StringSliceVar(&options.ClusterBy, "cluster-by", nil, "cluster by up to four `columns`, whatever the table asks for")
	flags.BoolVar(&options.All, "all", false, "rewrite every file, also those that need nothing")
	bytesFlag(flags, "target-file-bytes", "the `size` of new files, such as 512MB or 1GiB, whatever the table asks for",
		&options.TargetFileBytes)
	runForFlag(flags, "", func(limit time.Duration) { options.RunForMS = new(uint64(limit.Milliseconds())) })
	return options
}
