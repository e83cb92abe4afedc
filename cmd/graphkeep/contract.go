package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// privateForms names the unredacted form of each type that has one. The protocol gives both forms one name.
var privateForms = map[string]string{"WorkItem": "PrivateWorkItem", "DevelopmentLaneHold": "DevelopmentLanePrivateHold"}

func (a *app) contract() *cobra.Command {
	var names []string
	for _, declared := range contract.Types() {
		names = append(names, declared.Name())
	}
	return group("contract", "Check documents against the declared types", &cobra.Command{
		Use: "validate TYPE FILE", Short: "Check a JSON document as a server would", Args: cobra.ExactArgs(2),
		Long:              "Exits 0 if FILE is a valid TYPE, and 1 with the field and the rule if not. - is standard input.\nThe types:\n  " + strings.Join(names, "\n  "),
		Example:           "  graphkeep contract validate ClaimWorkItemRequest claim.json",
		ValidArgsFunction: nameThenFile(names),
		RunE: a.action(func(_ context.Context, args []string) error {
			value, declared := contract.New(args[0])
			if !declared {
				return usage("there is no type %.80q", args[0])
			}
			document, err := readDocument(args[1])
			if err != nil {
				return err
			}
			err = contract.Decode(document, value)
			if private, has := contract.New(privateForms[args[0]]); has && err != nil {
				if other := contract.Decode(document, private); other == nil {
					err = nil
				} else if other.Error() != err.Error() {
					err = fmt.Errorf("if redacted, %w; if not, %w", err, other)
				}
			}
			if err != nil {
				return fault.Invalid("not a valid %s: %v", args[0], err)
			}
			verdict := struct {
				Type  string `json:"type"`
				Valid bool   `json:"valid"`
			}{args[0], true}
			return a.print(verdict, func(p page) { p.line("a valid %s", args[0]) })
		}),
	})
}

// nameThenFile completes the first argument from names, and the rest as files.
func nameThenFile(names []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// readDocument returns a file's bytes as they are, and no more than it takes to see that it is too large.
func readDocument(name string) (_ []byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	return io.ReadAll(io.LimitReader(file, contract.MaxDocumentBytes+1))
}
