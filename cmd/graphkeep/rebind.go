package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/server"
)

func (a *app) clusterRebind() *cobra.Command {
	command := &cobra.Command{
		Use: "rebind", Short: "Move a stopped root to another Temporal or coordination database", Args: cobra.NoArgs,
		Long: "A root is stamped with its Temporal and its coordination database, and refuses any other.\n" +
			"With neither --temporal nor --state-dir, rebind removes both stamps, and the next server makes its own.\n" +
			"It copies nothing: workflow histories, work items and lanes stay where they were.",
		Example: "  graphkeep cluster rebind --target s3://graphs/prod --temporal temporal:7233",
	}
	t := a.targetFlag(command)
	var options server.RebindOptions
	flags := command.Flags()
	flags.StringVar(&options.Temporal, "temporal", "", "move to the Temporal at this `address`; "+temporalVariables)
	flags.StringVar(&options.StateDir, "state-dir", "", "move to the embedded databases in this `directory`")
	flags.StringVar(&options.From, "from", "",
		"ask the old Temporal, at this `address`, whether an unfinished operation still runs")
	flags.BoolVar(&options.Force, "force", false, "interrupt an unfinished operation, even if it still runs")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		c, err := t.openCluster(ctx)
		if err != nil {
			return err
		}
		options.Log = a.log
		result, err := server.Rebind(ctx, c, options)
		if err != nil {
			return err
		}
		return a.print(result, func(p page) {
			if result.Ended != "" {
				p.line("operation %s no longer holds the slot", result.Ended)
			}
			const unstamped = "the next server's"
			p.line("%s:\t%s", cluster.TemporalRole, cmp.Or(result.Temporal, unstamped))
			p.line("%s:\t%s", coordination.Role, cmp.Or(result.Database, unstamped))
		})
	})
	return command
}
