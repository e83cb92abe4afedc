package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) export() *cobra.Command {
	command := &cobra.Command{
		Use: "export", Short: "Write the rows of one commit to stdout as load lines", Args: cobra.NoArgs,
		Example: "  graphkeep export --target ./data --tables node:Person > people.ndjson",
	}
	t, at := a.graphFlags(command), atFlag(command)
	var request contract.ExportRequest
	command.Flags().StringSliceVar(&request.Tables, "tables", nil, "only the tables with these `keys`")
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, _ []string) error {
		a.printed, request.At = true, *at
		return g.Export(ctx, request, a.stdout)
	})
	return command
}
