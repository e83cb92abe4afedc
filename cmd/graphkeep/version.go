package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs, Example: "  graphkeep version",
		RunE: a.action(func(context.Context, []string) error {
			version := struct {
				Version string `json:"version"`
				Go      string `json:"go"`
			}{"(devel)", runtime.Version()}
			if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
				version.Version = info.Main.Version
			}
			return a.print(version, func(p page) { p.line("graphkeep %s, built with %s", version.Version, version.Go) })
		}),
	}
}
