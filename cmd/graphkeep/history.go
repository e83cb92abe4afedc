package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
)

// historyPage is the most that a server gives at once.
const historyPage = 200

func (a *app) history() *cobra.Command {
	command := &cobra.Command{
		Use: "history [ID]", Args: cobra.MaximumNArgs(1),
		Short:   "List a server's ended operations, newest first, or print one",
		Example: "  graphkeep history --target http://127.0.0.1:8080 --table db.orders --state failed",
	}
	var query contract.HistoryQuery
	flags := command.Flags()
	flags.StringVar(&query.Table, "table", "", "only those that list this `table`, which may be a pattern")
	flags.StringVar((*string)(&query.Kind), "kind", "", "only this `kind`: optimize, rewrite or cleanup")
	flags.StringVar((*string)(&query.State), "state", "", "only those that ended in this `state`")
	limit := flags.Uint64("limit", 0, "list at most `N` (default all)")
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, args []string) error {
		if len(args) == 1 {
			answer, err := g.Recall(ctx, args[0])
			return a.printFound(args[0], answer, err, "the history does not hold the id")
		}
		operations := []contract.Operation{}
		for more := true; more; {
			query.Limit = min(cmp.Or(*limit-min(*limit, uint64(len(operations))), historyPage), historyPage)
			page, err := g.History(ctx, query)
			if err != nil {
				return err
			}
			operations, query.Cursor = append(operations, page.Operations...), page.NextCursor
			more = page.NextCursor != "" && (*limit == 0 || uint64(len(operations)) < *limit)
		}
		return a.print(operations, func(p page) { p.history(operations) })
	})
	return command
}

func (p page) history(operations []contract.Operation) {
	p.line("OPERATION\tKIND\tSTATE\tACCEPTED\tACTOR\tTABLES\tREASON")
	for _, o := range operations {
		var counts []string
		for _, state := range contract.TableState("").Values() {
			if count := record.CountTables(o.Outcome, contract.TableState(state)); count > 0 {
				counts = append(counts, fmt.Sprint(count, " ", state))
			}
		}
		p.line("%s\t%s\t%s\t%s\t%s\t%s\t%s", o.OperationID, o.Request.Kind, o.State, o.AcceptedAt.Format(time.RFC3339),
			o.Principal, strings.Join(counts, ", "), cell(o.Reason))
	}
}
