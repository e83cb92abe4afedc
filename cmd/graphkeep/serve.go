package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/server"
)

const temporalVariables = "the TEMPORAL_ variables give its namespace, TLS and API key"

func (a *app) serve() *cobra.Command {
	command := &cobra.Command{
		Use: "serve", Short: "Serve a root over HTTP, with Temporal, its web UI and a worker in this process", Args: cobra.NoArgs,
		Example: `  GRAPHKEEP_SERVER_BEARER_TOKENS_JSON='{"operator":"a-long-secret"}' GRAPHKEEP_OPERATION_ROUTES=true graphkeep serve --root ./data
  graphkeep serve --catalog lake`,
	}
	var options server.Options
	flags := command.Flags()
	flags.StringVar(&options.Root, "root", "", "the root to serve: a directory or s3://BUCKET/PREFIX "+
		"(default $GRAPHKEEP_ROOT, or with --catalog ./graphkeep-NAME)")
	flags.StringVar(&options.Bind, "bind", "", "the API's `address` (default $GRAPHKEEP_BIND, or 127.0.0.1:8080)")
	flags.StringVar(&options.Temporal, "temporal", "",
		"use the Temporal at this `address` instead of an embedded one; "+temporalVariables)
	flags.BoolVar(&options.NoWorker, "no-worker", false, "with --temporal, leave the work to separate workers")
	flags.StringVar(&options.Embedded.Bind, "temporal-bind", "127.0.0.1:7233", "the embedded Temporal's `address`")
	flags.StringVar(&options.Embedded.UIBind, "ui-bind", "127.0.0.1:8233", "the Temporal web UI's `address`, or off")
	flags.StringVar(&options.Embedded.StateDir, "state-dir", "",
		"the `directory` of the embedded databases (default inside a local root)")
	flags.BoolVar(&options.Init, "init", false, "make an empty cluster if there is no root, and a token if none is set")
	catalog := catalogFlags(command)
	command.PreRun = func(*cobra.Command, []string) {
		if catalog.chosen() {
			a.overrides["OPERATION_ROUTES"] = "true"
		}
	}
	command.RunE = a.action(func(ctx context.Context, _ []string) (err error) {
		options.Root = cmp.Or(options.Root, a.settings.Root)
		options.Bind = cmp.Or(options.Bind, a.settings.Bind)
		if catalog.chosen() {
			options.Catalog, err = catalog.connection()
		} else if options.Root == "" {
			err = usage("--root is needed, or --catalog")
		}
		if err != nil {
			return err
		}
		if options.NoWorker && options.Temporal == "" {
			return usage("--no-worker needs --temporal, through which separate workers get their work")
		}
		s, err := server.Start(ctx, a.serverOptions(options))
		if err != nil {
			return err
		}
		if s.TokenFile != "" {
			a.log.InfoContext(ctx, "commands need the token in this file as GRAPHKEEP_BEARER_TOKEN", "file", s.TokenFile)
		}
		return s.ServeUntil(ctx)
	})
	return command
}

// serverOptions completes the options that flags gave with what every command shares.
func (a *app) serverOptions(options server.Options) server.Options {
	options.Connect = connect
	options.Settings = a.settings
	options.Log = a.log
	return options
}
