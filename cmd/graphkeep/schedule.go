package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) schedule() *cobra.Command {
	return group("schedule", "Have a server run optimize, rewrite or cleanup at set times", a.scheduleCreate(), a.scheduleList(),
		a.onSchedule("pause", "Keep a schedule from firing", (*client.Graph).PauseSchedule),
		a.onSchedule("resume", "Let a paused schedule fire again", (*client.Graph).ResumeSchedule),
		a.onSchedule("run", "Fire a schedule now, even if it is paused", (*client.Graph).RunSchedule),
		a.scheduleDelete())
}

// onServer makes the body of a command that needs a graph on a server.
func (t *target) onServer(body func(ctx context.Context, g *client.Graph, args []string) error) func(*cobra.Command, []string) error {
	return t.action(func(ctx context.Context, args []string) error {
		g, err := t.remote(ctx)
		if err != nil {
			return err
		}
		return body(ctx, g, args)
	})
}

func (a *app) scheduleCreate() *cobra.Command {
	command := &cobra.Command{
		Use: "create optimize|rewrite|cleanup", Short: "Submit an operation at set times, as you",
		Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs), ValidArgs: contract.OperationKind("").Values(),
		Example: "  graphkeep schedule create optimize --target http://127.0.0.1:8080 --every 1h\n" +
			"  graphkeep schedule create cleanup --target http://127.0.0.1:8080 --cron '30 2 * * *' --older-than 7d --confirm",
	}
	t, flags := a.graphFlags(command), command.Flags()
	var definition contract.ScheduleRequest
	var every, hold duration
	var tables []string
	flags.StringVar(&definition.Name, "name", "", "the schedule's `name` (default the kind's)")
	flags.StringVar(&definition.Cron, "cron", "", "fire at the times of this five-field `expression`, in UTC unless it starts with CRON_TZ=ZONE")
	flags.Var(&every, "every", "fire at this interval")
	flags.StringSliceVar(&tables, "tables", nil, tablesHelp)
	flags.Var(&hold, "max-gate-hold", "how long an optimize keeps starting tables, and writers may wait")
	cleanup, rewrite := cleanupFlags(command), rewriteFlags(flags)
	command.MarkFlagsOneRequired("cron", "every")
	command.MarkFlagsMutuallyExclusive("cron", "every")

	command.RunE = t.onServer(func(ctx context.Context, g *client.Graph, args []string) error {
		request := cleanup.request().Recorded().With(*rewrite)
		request.Kind, request.Tables, request.MaxGateHoldMS = contract.OperationKind(args[0]), tables, hold.milliseconds()
		if !*request.Confirm {
			request.Confirm = nil
		}
		definition.Name, definition.Request = cmp.Or(definition.Name, args[0]), request
		var err error
		if definition.EverySeconds, err = every.wholeSeconds("--every"); err != nil {
			return err
		}
		created, err := g.CreateSchedule(ctx, definition)
		if err != nil {
			return err
		}
		if request.Kind == contract.KindCleanup && request.Confirm == nil {
			a.say("without --confirm, each firing only previews")
		}
		return a.print(created, func(p page) { p.schedules(created) })
	})
	return command
}

func (a *app) scheduleList() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the graph's schedules, with their last firings", Args: cobra.NoArgs,
		Example: "  graphkeep schedule list --target http://127.0.0.1:8080",
	}
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, _ []string) error {
		list, err := g.Schedules(ctx)
		if err != nil {
			return err
		}
		return a.print(list.Schedules, func(p page) {
			p.schedules(list.Schedules...)
			p.line("\nSCHEDULE\tDUE\tFIRING\tOPERATION\tREASON")
			for _, s := range list.Schedules {
				for _, f := range s.Firings {
					p.line("%s\t%s\t%s\t%s\t%s", s.Definition.Name, f.At.Format(time.RFC3339), f.Outcome, f.OperationID, cell(f.Reason))
				}
			}
		})
	})
	return command
}

func (p page) schedules(schedules ...contract.Schedule) {
	p.line("SCHEDULE\tKIND\tWHEN\tACTOR\tNEXT\tMISSED")
	for _, s := range schedules {
		when, next := cell(s.Definition.Cron), "paused"
		if seconds := s.Definition.EverySeconds; seconds != nil {
			when = fmt.Sprint("every ", time.Duration(*seconds)*time.Second)
		}
		if s.NextAt != nil {
			next = s.NextAt.Format(time.RFC3339)
		}
		p.line("%s\t%s\t%s\t%s\t%s\t%d", s.Definition.Name, s.Definition.Request.Kind, when, s.Principal, next, s.Missed)
	}
}

// onSchedule is a command that sends one request about a schedule, and prints the schedule.
func (a *app) onSchedule(
	verb, short string, send func(*client.Graph, context.Context, string) (contract.Schedule, error),
) *cobra.Command {
	command := &cobra.Command{
		Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1),
		Example: "  graphkeep schedule " + verb + " --target http://127.0.0.1:8080 optimize",
	}
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, args []string) error {
		schedule, err := send(g, ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(schedule, func(p page) { p.schedules(schedule) })
	})
	return command
}

func (a *app) scheduleDelete() *cobra.Command {
	command := &cobra.Command{
		Use: "delete NAME", Short: "Delete a schedule; an operation that it submitted goes on", Args: cobra.ExactArgs(1),
		Example: "  graphkeep schedule delete --target http://127.0.0.1:8080 optimize",
	}
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, args []string) error {
		deleted, err := g.DeleteSchedule(ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(deleted, func(p page) { p.line("deleted schedule %s", deleted.Name) })
	})
	return command
}
