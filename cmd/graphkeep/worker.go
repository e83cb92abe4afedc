package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/server"
)

func (a *app) worker() *cobra.Command {
	command := &cobra.Command{
		Use: "worker", Short: "Carry out a cluster's operations, for front ends that share its root and Temporal", Args: cobra.NoArgs,
		Long:    "A worker needs no tokens. On SIGTERM it hands its work over to another worker.",
		Example: "  graphkeep worker --root s3://graphs/prod --temporal temporal:7233 --bind 127.0.0.1:8081",
	}
	var options server.Options
	flags := command.Flags()
	flags.StringVar(&options.Root, "root", "",
		"the cluster's root: a directory or s3://BUCKET/PREFIX (default $GRAPHKEEP_ROOT)")
	flags.StringVar(&options.Temporal, "temporal", "", "Temporal's `address`; "+temporalVariables)
	flags.StringVar(&options.Bind, "bind", "", "answer /healthz, /readyz and /metrics at this `address`")
	mandatory(command, "temporal")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		options.Root = cmp.Or(options.Root, a.settings.Root)
		if options.Root == "" {
			return usage("--root is needed")
		}
		if options.Temporal == "" {
			return usage("--temporal is empty; give Temporal's host and port")
		}
		s, err := server.StartWorker(ctx, a.serverOptions(options))
		if err != nil {
			return err
		}
		return s.ServeUntil(ctx)
	})
	return command
}
