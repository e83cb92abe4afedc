package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) logCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "log", Short: "List the retained commits of main, newest first", Args: cobra.NoArgs,
		Example: "  graphkeep log --target ./data --limit 20",
	}
	var query contract.LogQuery
	command.Flags().Uint64Var(&query.Limit, "limit", 0, "list at most `N` (default all)")
	command.Flags().StringVar(&query.Cursor, "cursor", "", "start at this `commit`")
	command.RunE = a.graphFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		log, err := g.LogPage(ctx, query)
		if err != nil {
			return err
		}
		err = a.print(log.Commits, func(p page) {
			p.line("COMMIT\tCREATED\tACTOR\tKIND\tOPERATION\tTABLES")
			for _, c := range log.Commits {
				tables := "?"
				if c.Changed != nil {
					tables = someTables(c.Changed.Tables, c.Changed.Count)
				}
				p.line("%s\t%s\t%s\t%s\t%s\t%s",
					c.Commit, c.CreatedAt.Format(time.RFC3339), c.Actor, c.Kind, c.OperationID, tables)
			}
		})
		if log.NextCursor != "" {
			a.say("older commits follow at --cursor %s", log.NextCursor)
		}
		return err
	})
	return command
}
