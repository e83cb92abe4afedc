package main

import (
	"context"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func (a *app) status() *cobra.Command {
	command := &cobra.Command{
		Use: "status", Short: "Show each table's rows and fragments, and whether it needs an optimize", Args: cobra.NoArgs,
		Example: "  graphkeep status --target ./data\n  graphkeep status --catalog lake",
	}
	command.RunE = a.siteFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		status, err := g.Status(ctx)
		if err != nil {
			return err
		}
		return a.print(status, func(p page) {
			if status.Commit == "" {
				p.line("catalog %s", status.Graph)
			} else {
				p.line("graph %s at commit %s", status.Graph, status.Commit)
			}
			p.line("TABLE\tROWS\tFRAGMENTS\tDELETED ROWS\tUNINDEXED ROWS\tSIZE\tNEEDS OPTIMIZE")
			for _, t := range status.Tables {
				if t.Detail != "" {
					a.say("warning: table %s cannot be read: %s", cell(t.TypeKey), cell(t.Detail))
					continue
				}
				rows := strconv.FormatUint(t.Rows, 10)
				if t.RowsUpperBound {
					rows = "at most " + rows
				}
				p.line("%s\t%s\t%d\t%d\t%d\t%s\t%s", cell(t.TypeKey), rows, t.Fragments, t.DeletedRows, t.UnindexedRows,
					humanize.IBytes(t.Bytes), map[bool]string{true: "yes", false: "no"}[t.NeedsOptimize])
			}
		})
	})
	return command
}
