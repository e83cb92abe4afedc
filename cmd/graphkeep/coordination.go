package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/server"
)

func (a *app) coordination() *cobra.Command {
	return group("coordination", "Look after the database of work items and lanes", a.rotateKey())
}

func (a *app) rotateKey() *cobra.Command {
	command := &cobra.Command{
		Use: "rotate-key", Short: "Encrypt the database under a new key", Args: cobra.NoArgs,
		Long: "Run this with the server's settings and --state-dir. A key file gets a new first key, which running\n" +
			"servers pick up. With GRAPHKEEP_COORDINATION_KEY, first set it to NEW,OLD here and on every server.",
		Example: "  graphkeep coordination rotate-key --target ./data",
	}
	t := a.targetFlag(command)
	stateDir := command.Flags().String("state-dir", "", "the server's state `directory` (default inside a local root)")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		c, err := t.openCluster(ctx)
		if err != nil {
			return err
		}
		rows, err := coordination.Rotate(ctx, server.CoordinationOptions(c, *stateDir, a.settings, a.log))
		if err != nil {
			return err
		}
		result := struct {
			Rows int `json:"rows"`
		}{rows}
		return a.print(result, func(p page) {
			p.line("encrypted %s under the new key; only backups still need the old one", plural.Count(rows, "row"))
		})
	})
	return command
}
