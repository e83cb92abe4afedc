package main

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

func (a *app) autopilot() *cobra.Command {
	return group("autopilot", "Have a server keep the tables healthy by itself",
		a.autopilotOn(), a.autopilotOff(), a.autopilotStatus())
}

func (a *app) autopilotOn() *cobra.Command {
	command := &cobra.Command{
		Use: "on", Short: "Optimize the tables that need it from now on, as you", Args: cobra.NoArgs,
		Long: "It replaces all the settings of an autopilot that is on already.",
		Example: "  graphkeep autopilot on --target http://127.0.0.1:8080\n" +
			"  graphkeep autopilot on --cleanup --daily-bytes 2TB --window '22:00-06:00 Europe/Paris'",
	}
	t, flags := a.graphFlags(command), command.Flags()
	request, every := contract.AutopilotRequest{Enabled: true}, duration{}
	flags.Var(&every, "every", "the pause between two looks at the tables (default 1m)")
	flags.BoolVar(&request.Cleanup, "cleanup", false, "also expire old snapshots, and delete their files")
	bytesFlag(flags, "daily-bytes", "the most to rewrite in a day, as a `size` (default 256GiB)", &request.DailyBytes)
	flags.StringVar(&request.Window, "window", "", "start runs only in these `hours`, as in 22:00-06:00; a time zone may follow")
	command.RunE = t.onServer(func(ctx context.Context, g *client.Graph, _ []string) (err error) {
		if request.EverySeconds, err = every.wholeSeconds("--every"); err != nil {
			return err
		}
		return a.printAutopilot(g.SetAutopilot(ctx, request))
	})
	return command
}

func (a *app) autopilotOff() *cobra.Command {
	command := &cobra.Command{
		Use: "off", Short: "Start no more runs; one that has been accepted goes on", Args: cobra.NoArgs,
		Example: "  graphkeep autopilot off --target http://127.0.0.1:8080",
	}
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, _ []string) error {
		return a.printAutopilot(g.SetAutopilot(ctx, contract.AutopilotRequest{}))
	})
	return command
}

func (a *app) autopilotStatus() *cobra.Command {
	command := &cobra.Command{
		Use: "status", Short: "Show what is next, and why each other table waits", Args: cobra.NoArgs,
		Example: "  graphkeep autopilot status --target http://127.0.0.1:8080",
	}
	command.RunE = a.graphFlags(command).onServer(func(ctx context.Context, g *client.Graph, _ []string) error {
		return a.printAutopilot(g.Autopilot(ctx, contract.AutopilotQuery{}))
	})
	return command
}

func (a *app) printAutopilot(status contract.Autopilot, err error) error {
	if err != nil {
		return err
	}
	return a.print(status, func(p page) {
		p.autopilotSettings(status)
		p.autopilotJobs(status)
	})
}

func (p page) autopilotSettings(status contract.Autopilot) {
	if status.Enabled {
		cleanup := map[bool]string{true: "with", false: "without"}[status.Cleanup]
		p.line("the autopilot of %s is on, as %s: every %s, %s cleanup, %s", status.Graph, status.Principal,
			time.Duration(status.EverySeconds)*time.Second, cleanup, cell(cmp.Or(status.Window, "at any hour")))
		p.line("it has rewritten %s of %s today", humanize.IBytes(status.BytesToday), humanize.IBytes(status.DailyBytes))
	} else {
		p.line("the autopilot of %s is off", status.Graph)
	}
	if status.OperationID != "" {
		p.line("operation %s is under way", status.OperationID)
	} else if status.NextPassAt != nil {
		p.line("it looks again at %s", status.NextPassAt.Format(time.RFC3339))
	}
	if status.Notice != "" {
		p.line("notice: %s", cell(status.Notice))
	}
}

func (p page) autopilotJobs(status contract.Autopilot) {
	if len(status.Running)+len(status.Next)+len(status.Waiting) > 0 {
		p.line("\nTABLE\tKIND\tSTATE\tSIZE\tWHY")
	}
	list := func(state string, jobs []contract.AutopilotJob) {
		for _, j := range jobs {
			shown := state
			if j.RetryAt != nil {
				shown += " until " + j.RetryAt.Format(time.RFC3339)
			}
			p.line("%s\t%s\t%s\t%s\t%s", cell(cmp.Or(j.TypeKey, "(all)")), j.Kind, shown, humanize.IBytes(j.Bytes), cell(j.Reason))
		}
	}
	list("running", status.Running)
	list("next", status.Next)
	list("waits", status.Waiting)
	if status.MoreWaiting > 0 {
		p.line("%d more wait", status.MoreWaiting)
	}
	if idle := status.IdleTables; idle > 0 {
		p.line("%s %s nothing", plural.Count(idle, "table"), plural.Word(idle, "needs", "need"))
	}
}
