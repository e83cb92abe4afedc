package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version string `json:"version"`
	Go      string `json:"go"`
}

// released is set by the linker, in the build of a release.
var released string

func buildVersion() version {
	if released != "" {
		return version{released, runtime.Version()}
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return version{info.Main.Version, runtime.Version()}
	}
	return version{"(devel)", runtime.Version()}
}

func (v version) String() string { return "graphkeep " + v.Version + ", built with " + v.Go }

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs, Example: "  graphkeep version",
		RunE: a.action(func(context.Context, []string) error {
			return a.print(buildVersion(), func(p page) { p.line("%s", buildVersion()) })
		}),
	}
}
