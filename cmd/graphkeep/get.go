package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) get() *cobra.Command {
	command := &cobra.Command{
		Use: "get ID", Short: "Print one row as a load line", Args: cobra.ExactArgs(1),
		Example: "  graphkeep get --target ./data --table node:Person ada",
	}
	t, table, at := a.graphFlags(command), tableFlag(command), atFlag(command)
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, args []string) error {
		line, err := g.Get(ctx, contract.GetRequest{Table: *table, ID: args[0], At: *at})
		if err == nil {
			_, err = a.stdout.Write(line)
		}
		return err
	})
	return command
}
