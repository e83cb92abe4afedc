package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) rollback() *cobra.Command {
	command := &cobra.Command{
		Use: "rollback", Short: "Give tables the rows that they had at an earlier commit, in a new one", Args: cobra.NoArgs,
		Example: "  graphkeep rollback --target ./data --to 2024-12-31T23:59:59Z",
	}
	t := a.graphFlags(command)
	var request contract.RollbackRequest
	command.Flags().StringVar(&request.To, "to", "", "a retained `commit`, or a time like 2024-12-31T23:59:59Z")
	command.Flags().StringSliceVar(&request.Tables, "tables", nil, "only the tables with these `keys`")
	command.PreRunE = func(*cobra.Command, []string) error {
		if request.To == "" {
			return usage("--to is needed: a commit from `graphkeep log`, or a time")
		}
		if command.Flags().Changed("tables") && len(request.Tables) == 0 {
			return usage("--tables names no table")
		}
		return nil
	}
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, _ []string) error {
		result, err := g.Rollback(ctx, request)
		if err != nil {
			return err
		}
		return a.print(result, func(p page) {
			if result.Commit == "" {
				p.line("the tables are as at %s, so nothing was committed", result.To)
			} else {
				p.line("rolled back %s to %s; main is at %s",
					someTables(result.Tables, uint64(len(result.Tables))), result.To, result.Commit)
			}
		})
	})
	return command
}
