package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/api"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/workers"
)

const (
	// temporalRole names the root's stamp of its Temporal.
	temporalRole = cluster.TemporalRole
	// shutdownTimeout bounds each wait of an orderly stop: for the run, then for requests.
	shutdownTimeout = 20 * time.Second
)

type serverOptions struct {
	root, bind string
	// temporal is the address of an external Temporal, if one is used.
	temporal string
	noWorker bool
	embedded embedded.Options
}

// server is the parts of one serving process.
type server struct {
	url, uiURL, temporalAddress string

	log    *slog.Logger
	failed chan error
	// stops are called in reverse.
	stops []func() error
}

func (a *app) startServer(ctx context.Context, options serverOptions) (_ *server, err error) {
	s := &server{log: a.log, failed: make(chan error, 1)}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.stop())
		}
	}()
	tokens, err := a.settings.Tokens()
	if err != nil {
		return nil, err
	}
	secure, err := a.settings.TLS(a.log)
	if err != nil {
		return nil, err
	}
	c, err := a.openForService(ctx, options.root)
	if err != nil {
		return nil, err
	}
	coordinator, err := coordination.Start(ctx, a.coordinationOptions(c, options.embedded.StateDir))
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, coordinator.Close)
	listener, err := s.listen(ctx, options.bind)
	if err != nil {
		return nil, err
	}
	if secure != nil {
		listener, s.url = tls.NewListener(listener, secure), "https://"+listener.Addr().String()
	}

	service := &operations.Service{Cluster: c, Settings: a.settings, Log: a.log}
	if c.Record != nil {
		if err := s.startTemporal(ctx, service, options); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		// A fault here leaves the deployment outstanding, which every submission then reports.
		if err := c.FinishDeployment(ctx); err != nil {
			a.log.WarnContext(ctx, "operations will be refused", "error", err)
		}
	}
	front := api.NewServer(api.Options{Cluster: c, Operations: service, Coordination: coordinator, Tokens: tokens, Settings: a.settings, Log: a.log})
	go func() { s.fail(front.Serve(listener)) }()
	s.stops = append(s.stops, func() error { return s.drain(front, service) })

	a.log.InfoContext(ctx, "serving", "api", s.url, "temporal", s.temporalAddress, "ui", s.uiURL, "operation_routes", a.settings.OperationRoutes)
	return s, nil
}

// openForService opens a root for a process that will write to it, and so must find out now if it cannot.
func (a *app) openForService(ctx context.Context, root string) (*cluster.Cluster, error) {
	store, err := connect(ctx, root)
	if err != nil {
		return nil, err
	}
	c, err := a.openRoot(ctx, store)
	if err != nil {
		return nil, err
	}
	return c, storage.CheckWrites(ctx, store)
}

func (s *server) listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --bind", err)
	}
	s.url = "http://" + listener.Addr().String()
	return listener, nil
}

// fail ends serveUntil, with the first error that it is given.
func (s *server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// dialTemporal connects to Temporal, embedding one if none is named.
func (s *server) dialTemporal(ctx context.Context, c *cluster.Cluster, options serverOptions) (*workers.Temporal, error) {
	if s.temporalAddress = options.temporal; options.temporal == "" {
		options.embedded.Log, options.embedded.StateDir = s.log, cmp.Or(options.embedded.StateDir, c.Store.Location("state"))
		if strings.Contains(options.embedded.StateDir, "://") {
			return nil, usage("the embedded Temporal keeps its database on a local disk: name a directory with --state-dir, or use an external Temporal with --temporal")
		}
		running, err := embedded.Start(options.embedded)
		if err != nil {
			return nil, err
		}
		s.temporalAddress, s.uiURL, s.stops = running.Address, "http://"+running.UIAddress, append(s.stops, running.Stop)
	}
	state, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	temporal, err := workers.Dial(ctx, workers.Connection{Address: s.temporalAddress, External: options.temporal != "", Ledger: state.Ledger, Log: s.log})
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, func() error { temporal.Close(); return nil })
	return temporal, nil
}

// startTemporal connects to the Temporal that the root is stamped with, and starts the worker.
func (s *server) startTemporal(ctx context.Context, service *operations.Service, options serverOptions) error {
	c := service.Cluster
	temporal, err := s.dialTemporal(ctx, c, options)
	if err != nil {
		return err
	}
	service.Runner, service.Sole = temporal, s.embeds()
	if service.Stamp, err = temporal.Identity(ctx); err == nil {
		err = c.Bind(ctx, temporalRole, service.Stamp, false)
	}
	if err == nil && s.embeds() {
		err = temporal.EndLeftovers(ctx, c.Record)
	}
	if err != nil || options.noWorker {
		return err
	}
	worker := temporal.NewWorker(service, s.fail)
	if err := worker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	s.stops = append(s.stops, func() error { worker.Stop(); return nil })
	return nil
}

// embeds reports whether this process is the whole cluster.
func (s *server) embeds() bool { return s.uiURL != "" }

// drain stops taking work. Lookups are answered until the run has ended.
func (s *server) drain(front *http.Server, service *operations.Service) error {
	if service.Drain(); s.embeds() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if err := service.CancelForShutdown(ctx); err != nil {
			s.log.Warn("stopping without having seen the active operation end", "error", err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if front.Shutdown(ctx) != nil {
		return front.Close()
	}
	return nil
}

// serveUntil stops the server when ctx ends or its listener or worker fails.
func (s *server) serveUntil(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		s.log.Info("shutting down")
	case err = <-s.failed:
	}
	return errors.Join(err, s.stop())
}

func (s *server) stop() (err error) {
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	s.stops = nil
	return err
}
