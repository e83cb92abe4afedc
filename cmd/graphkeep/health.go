package main

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

func (a *app) health() *cobra.Command {
	command := &cobra.Command{
		Use: "health", Short: "Score each table from 0 to 100, and say what would help", Args: cobra.NoArgs,
		Long:    "It reads metadata and no data file, and writes nothing. The worst tables come first.",
		Example: "  graphkeep health --catalog lake\n  graphkeep health --target ./data --tables 'db.*'",
	}
	var tables []string
	command.Flags().StringSliceVar(&tables, "tables", nil, "only these `tables`: keys, names such as db.orders, or patterns")
	command.RunE = a.siteFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		query := contract.HealthQuery{Tables: strings.Join(tables, ",")}
		if command.Flags().Changed("tables") && query.Tables == "" {
			return usage("--tables is empty; leave it out to take every table")
		}
		health, err := g.Health(ctx, query)
		if err != nil {
			return err
		}
		return a.print(health, func(p page) { p.health(health) })
	})
	return command
}

func (p page) health(health contract.GraphHealth) {
	p.line("TABLE\tSCORE\tDATA FILES\tSMALL\tDELETE FILES\tMANIFESTS\tSNAPSHOTS\tSIZE")
	for _, t := range health.Tables {
		p.line("%s\t%d %s\t%d\t%d\t%d\t%d\t%d\t%s", cell(t.TypeKey), t.Score, t.Grade,
			t.DataFiles, t.SmallFiles, t.DeleteFiles, t.Manifests, t.Snapshots, humanize.IBytes(t.Bytes))
	}
	for _, t := range health.Tables {
		if len(t.Reasons) > 0 {
			p.line("\n%s", cell(t.TypeKey))
		}
		for _, reason := range t.Reasons {
			p.line("  - %s", cell(reason))
		}
		for _, command := range t.Commands {
			p.line("  $ %s", cell(command))
		}
	}
	totals := health.Totals
	p.line("\n%s: %d good, %d fair, %d poor, %d blocked",
		plural.Count(totals.Tables, "table"), totals.Good, totals.Fair, totals.Poor, totals.Blocked)
}
