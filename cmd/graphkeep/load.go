package main

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

func (a *app) load() *cobra.Command {
	command := &cobra.Command{
		Use: "load FILE...", Short: "Load NDJSON or CSV (also .gz, or - for stdin) or Parquet files as one commit", Args: cobra.MinimumNArgs(1),
		Example: "  graphkeep load --target ./data people.ndjson\n  graphkeep load --target ./data --mode append --table node:Person people.parquet\n" +
			"  graphkeep load --target ./data --table node:Person --columns 'Full name=name,Notes=' people.csv",
	}
	t := a.graphFlags(command)
	var options client.LoadOptions
	command.Flags().StringVar((*string)(&options.Mode), "mode", string(contract.LoadMerge),
		"append (refuse an id that exists), merge (replace its row) or overwrite (replace the tables in the input)")
	command.Flags().Uint64Var(&options.BatchRows, "batch-rows", 0, "commit after every `N` rows")
	command.Flags().StringVar(&options.Table, "table", "", "read the files as CSV, TSV or Parquet, into the table with this `key`")
	command.Flags().StringVar((*string)(&options.Format), "format", "",
		"csv (also for TSV) or parquet, if the files' names do not say")
	command.Flags().StringVar(&options.Columns, "columns", "",
		"`COLUMN=PROPERTY`, with commas between; COLUMN= leaves one out")
	command.Flags().StringVar((*string)(&options.Decimal), "decimal", "", "point or comma, for numbers like 1,234 in CSV")
	command.Flags().StringVar((*string)(&options.DateOrder), "date-order", "", "dmy or mdy, for dates like 01/02/2024 in CSV")
	command.Flags().StringVar(&options.IdempotencyKey, "idempotency-key", "",
		"for a day, the same load under this `key` commits nothing twice")
	command.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains([]contract.LoadMode{contract.LoadAppend, contract.LoadMerge, contract.LoadOverwrite}, options.Mode) {
			return usage("--mode is append, merge or overwrite")
		}
		return nil
	}
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, names []string) error {
		// A misspelt last file should not be found out after the first ones are committed.
		for _, name := range names {
			if info, err := os.Stat(name); name != "-" && err != nil {
				return err
			} else if name != "-" && info.IsDir() {
				return fmt.Errorf("%s is a directory; name the files in it", name)
			}
		}
		result, err := g.Load(ctx, options, openEach(names))
		if err != nil {
			return err
		}
		if result.Warning != "" {
			a.say("warning: %s", result.Warning)
		}
		return a.print(result, func(p page) {
			if result.Commits == 0 {
				p.line("the input has no rows, so nothing was committed")
			} else {
				p.line("loaded %s in %s; main is at %s",
					plural.Count(result.Rows, "row"), plural.Count(result.Commits, "commit"), result.Commit)
			}
		})
	})
	return command
}

// openEach yields the named files, each open for its turn only.
func openEach(names []string) iter.Seq2[client.File, error] {
	return func(yield func(client.File, error) bool) {
		for _, name := range names {
			if name == "-" {
				if !yield(client.File{Name: "stdin", Reader: os.Stdin}, nil) {
					return
				}
				continue
			}
			file, err := os.Open(name)
			more := yield(client.File{Name: name, Reader: file}, err)
			if _ = file.Close(); !more {
				return
			}
		}
	}
}
