package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

func (a *app) verify() *cobra.Command {
	command := &cobra.Command{
		Use: "verify", Short: "Check the tables against their files, and name each fault and its remedy", Args: cobra.NoArgs,
		Long: "Checks each table's totals and partition summaries, and that its files are there at their sizes.\n" +
			"It writes nothing. It exits with 0 if all is sound, and 1 if not.",
		Example: "  graphkeep verify --target ./data --deep",
	}
	var request contract.VerifyRequest
	command.Flags().StringSliceVar(&request.Tables, "tables", nil, tablesHelp)
	command.Flags().BoolVar(&request.Deep, "deep", false, "also read the data: checksums, and bounds and counts against the values")
	command.RunE = a.siteFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		report, err := g.Verify(ctx, request)
		if err != nil {
			return err
		}
		if err := a.print(report, func(p page) { p.verification(report) }); err != nil {
			return err
		}
		if !report.Sound {
			return fmt.Errorf("%q is not sound", report.Graph)
		}
		return nil
	})
	return command
}

func (p page) verification(report contract.Verification) {
	var files, unsound uint64
	for _, table := range report.Tables {
		key := cell(table.TypeKey)
		for _, fault := range table.Faults {
			if fault.File == "" {
				p.line("%s: %s", key, cell(fault.Problem))
			} else {
				p.line("%s: %s: %s", key, cell(fault.File), cell(fault.Problem))
			}
			p.line("  remedy: %s", cell(fault.Remedy))
		}
		if table.MoreFaults > 0 {
			p.line("%s: %s", key, plural.Count(table.MoreFaults, "more fault"))
		}
		if table.UnreadFiles > 0 {
			p.line("%s: %s in a form that cannot be read, so only sizes were checked",
				key, plural.Count(table.UnreadFiles, "file")+plural.Word(table.UnreadFiles, " is", " are"))
		}
		if len(table.Faults) > 0 {
			unsound++
		}
		files += table.Files
	}
	p.line("checked %s and %s%s: %s %s faults", plural.Count(len(report.Tables), "table"), plural.Count(files, "file"),
		ofCommit("at", report.Commit), plural.Count(unsound, "table"), plural.Word(unsound, "has", "have"))
}
