package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

func (a *app) delete() *cobra.Command {
	command := &cobra.Command{
		Use: "delete ID...", Short: "Delete rows by id as one commit; a node's edges stay", Args: cobra.MinimumNArgs(1),
		Example: "  graphkeep delete --target ./data --table node:Person ada grace",
	}
	t, table := a.graphFlags(command), tableFlag(command)
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, ids []string) error {
		result, err := g.Delete(ctx, contract.DeleteRequest{Table: *table, IDs: ids})
		if err != nil {
			return err
		}
		return a.print(result, func(p page) {
			if result.Deleted == 0 {
				p.line("no row has such an id, so nothing was committed")
			} else {
				p.line("deleted %s; main is at %s", plural.Count(result.Deleted, "row"), result.Commit)
			}
		})
	})
	return command
}
