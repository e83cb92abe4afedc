package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/api"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/operations"
)

func (a *app) worker() *cobra.Command {
	command := &cobra.Command{
		Use: "worker", Short: "Carry out a cluster's operations, for front ends that share its root and Temporal", Args: cobra.NoArgs,
		Long:    "A worker needs no tokens. On SIGTERM it hands its work over to another worker.",
		Example: "  graphkeep worker --root s3://graphs/prod --temporal temporal:7233 --bind 127.0.0.1:8081",
	}
	var options serverOptions
	flags := command.Flags()
	flags.StringVar(&options.root, "root", "", "the cluster's root: a directory or s3://BUCKET/PREFIX")
	flags.StringVar(&options.temporal, "temporal", "", "Temporal's `address`; "+temporalVariables)
	flags.StringVar(&options.bind, "bind", "", "answer /healthz, /readyz and /metrics at this `address`")
	mandatory(command, "root", "temporal")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		if options.temporal == "" {
			return usage("--temporal is empty; give Temporal's host and port")
		}
		s := &server{log: a.log, failed: make(chan error, 1)}
		if err := a.startWorker(ctx, s, options); err != nil {
			return errors.Join(err, s.stop())
		}
		a.log.InfoContext(ctx, "working", "health", s.url, "temporal", s.temporalAddress)
		return s.serveUntil(ctx)
	})
	return command
}

func (a *app) startWorker(ctx context.Context, s *server, options serverOptions) error {
	c, err := a.openForService(ctx, options.root)
	if err != nil {
		return err
	}
	if c.Record == nil {
		return fault.Conflict("a standalone root has no operations for a worker; make a cluster with `graphkeep cluster apply`")
	}
	service := &operations.Service{Cluster: c, Settings: a.settings, Log: a.log}
	if err := s.startTemporal(ctx, service, options); err != nil || options.bind == "" {
		return err
	}
	listener, err := s.listen(ctx, options.bind)
	if err != nil {
		return err
	}
	health := api.NewWorkerServer(api.Options{Cluster: c, Operations: service, Settings: a.settings, Log: a.log})
	go func() { s.fail(health.Serve(listener)) }()
	s.stops = append(s.stops, health.Close)
	return nil
}
