package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) neighbors() *cobra.Command {
	command := &cobra.Command{
		Use: "neighbors ID", Short: "Print the far end of each of a node's edges, one id a line", Args: cobra.ExactArgs(1),
		Example: "  graphkeep neighbors --target ./data --table edge:Knows --direction in ada",
	}
	t, table, at := a.graphFlags(command), tableFlag(command), atFlag(command)
	direction := command.Flags().String("direction", string(contract.DirectionOut), "out or in")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *direction != string(contract.DirectionOut) && *direction != string(contract.DirectionIn) {
			return usage("--direction is out or in")
		}
		return nil
	}
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, args []string) error {
		request := contract.NeighborsRequest{Table: *table, ID: args[0], Direction: contract.Direction(*direction), At: *at}
		neighbors, err := g.Neighbors(ctx, request)
		if err != nil {
			return err
		}
		return a.print(neighbors.IDs, func(p page) {
			for _, id := range neighbors.IDs {
				p.line("%s", cell(id))
			}
		})
	})
	return command
}
