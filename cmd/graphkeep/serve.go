package main

import (
	"context"

	"github.com/spf13/cobra"
)

const temporalVariables = "the TEMPORAL_ variables give its namespace, TLS and API key"

func (a *app) serve() *cobra.Command {
	command := &cobra.Command{
		Use: "serve", Short: "Serve a root over HTTP, with Temporal, its web UI and a worker in this process", Args: cobra.NoArgs,
		Example: `  GRAPHKEEP_SERVER_BEARER_TOKENS_JSON='{"operator":"a-long-secret"}' GRAPHKEEP_OPERATION_ROUTES=true graphkeep serve --root ./data`,
	}
	var options serverOptions
	flags := command.Flags()
	flags.StringVar(&options.root, "root", "", "the root to serve: a directory or s3://BUCKET/PREFIX")
	flags.StringVar(&options.bind, "bind", "127.0.0.1:8080", "the API's `address`")
	flags.StringVar(&options.temporal, "temporal", "", "use the Temporal at this `address` instead of an embedded one; "+temporalVariables)
	flags.BoolVar(&options.noWorker, "no-worker", false, "with --temporal, leave the work to separate workers")
	flags.StringVar(&options.embedded.Bind, "temporal-bind", "127.0.0.1:7233", "the embedded Temporal's `address`")
	flags.StringVar(&options.embedded.UIBind, "ui-bind", "127.0.0.1:8233", "the Temporal web UI's `address`")
	flags.StringVar(&options.embedded.StateDir, "state-dir", "", "the `directory` of the embedded databases (default inside a local root)")
	mandatory(command, "root")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		if options.noWorker && options.temporal == "" {
			return usage("--no-worker needs --temporal, through which separate workers get their work")
		}
		s, err := a.startServer(ctx, options)
		if err != nil {
			return err
		}
		return s.serveUntil(ctx)
	})
	return command
}
