package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/reclaim"
)

func (a *app) cleanup() *cobra.Command {
	command := &cobra.Command{
		Use: "cleanup", Short: "Expire old commits and delete the files that no retained commit reaches", Args: cobra.NoArgs,
		Long: "A commit is dropped only if it is outside the newest --keep and older than --older-than, whichever\n" +
			"are given; with neither, older than 7 days. The head always stays. Without --confirm, cleanup only previews.",
		Example: "  graphkeep cleanup --target ./data --keep 10 --older-than 1d --confirm",
	}
	t := a.graphFlags(command)
	w := t.waitFlags(command)
	var request contract.CleanupRequest
	var age duration
	keep := command.Flags().Uint64("keep", 0, "keep the newest `N` commits")
	command.Flags().Var(&age, "older-than", "keep commits younger than this"+durationHelp)
	command.Flags().BoolVar(&request.Confirm, "confirm", false, "really delete")
	for _, name := range []string{"keep", "older-than", "confirm"} {
		command.MarkFlagsMutuallyExclusive("operation", name)
	}

	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		request.OlderThanMS = age.milliseconds()
		if command.Flags().Changed("keep") {
			request.Keep = keep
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
		d, err := t.direct(ctx)
		if err != nil {
			return err
		}
		run := reclaim.Cleanup{
			Graph: d.graph, Keep: request.Keep, OlderThanMS: request.OlderThanMS, Confirm: request.Confirm,
			Grace: a.settings.CleanupGrace, About: about(contract.KindCleanup), Runs: d.cluster.OpenRuns(d.graph, ""),
			Log: a.log,
		}
		result, err := run.Run(ctx)
		if err != nil {
			return err
		}
		return a.printDirect(result.Direct(d.graph.Name))
	})
	return command
}
