package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) logCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "log", Short: "List the retained commits of main, newest first", Args: cobra.NoArgs,
		Example: "  graphkeep log --target ./data",
	}
	command.RunE = a.graphFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		log, err := g.Log(ctx)
		if err != nil {
			return err
		}
		return a.print(log.Commits, func(p page) {
			p.line("COMMIT\tCREATED\tACTOR\tKIND\tOPERATION")
			for _, c := range log.Commits {
				p.line("%s\t%s\t%s\t%s\t%s", c.Commit, c.CreatedAt.Format(time.RFC3339), c.Actor, c.Kind, c.OperationID)
			}
		})
	})
	return command
}
