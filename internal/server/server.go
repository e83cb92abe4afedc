// Package server assembles a serving process from its parts, stops them in order,
// and moves a stopped root to another Temporal or coordination database.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/graphkeep/graphkeep/api"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// AnyPort is the address of a free port that only this machine can reach.
const AnyPort = "127.0.0.1:0"

// Options describe a front end or a worker.
type Options struct {
	// Root is the location that Connect opens.
	Root    string
	Connect func(ctx context.Context, root string) (storage.Store, error)
	// Bind is the address to answer HTTP at. A worker may have none.
	Bind string
	// Temporal is the address of an external Temporal. If it is empty, one is started as Embedded says.
	Temporal string
	Embedded embedded.Options
	// NoWorker leaves the work of a front end to other processes.
	NoWorker bool
	// Catalog, if set, is served from a root that is made for it if need be. Root may then be empty.
	Catalog *attached.Connection
	// Init makes an empty cluster if there is no root, and a token if the settings have none.
	Init bool

	Settings *config.Settings
	Log      *slog.Logger
}

// Server is the running parts of one process.
type Server struct {
	// URL is where HTTP is answered.
	URL string
	// UIURL is the web UI of the embedded Temporal, and empty if there is none.
	UIURL string
	// TokenFile holds the token that the server made, if its settings have none.
	TokenFile string

	temporalAddress, workflowsURL string
	// embedded says that Temporal runs in this process, which is then the whole cluster.
	embedded bool
	log      *slog.Logger
	failed   chan error
	// stops are called in reverse.
	stops []func() error
}

func newServer(log *slog.Logger) *Server {
	return &Server{log: log, failed: make(chan error, 1)}
}

// Start starts a front end, with the Temporal and the worker that the options ask for.
// After an error, nothing is left running.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := newServer(options.Log)
	if err := s.startFrontEnd(ctx, options); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	s.log.InfoContext(ctx, "serving", "api", s.URL, "dashboard", s.URL+"/ui/", "temporal", s.temporalAddress, "ui", s.UIURL,
		"operation_routes", options.Settings.OperationRoutes)
	return s, nil
}

// StartWorker starts a worker with no front end. After an error, nothing is left running.
func StartWorker(ctx context.Context, options Options) (*Server, error) {
	s := newServer(options.Log)
	if err := s.startWorkerAlone(ctx, options); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	s.log.InfoContext(ctx, "working", "health", s.URL, "temporal", s.temporalAddress)
	return s, nil
}

func (s *Server) startFrontEnd(ctx context.Context, options Options) error {
	settings := options.Settings
	var catalogName string
	if options.Catalog != nil {
		var err error
		if catalogName, err = s.prepareCatalog(ctx, &options); err != nil {
			return errors.Join(err, options.Catalog.Close())
		}
	} else if options.Init {
		if err := s.prepareRoot(ctx, options); err != nil {
			return err
		}
	}
	tokens, err := settings.Tokens()
	if err != nil {
		return err
	}
	secure, err := settings.TLS(s.log)
	if err != nil {
		return err
	}
	c, err := openWritableRoot(ctx, options)
	if err != nil {
		return err
	}
	if options.Catalog != nil {
		c.Use(catalogName, options.Catalog)
	}
	s.onStop(c.Close)
	coordinator, err := coordination.Start(ctx, CoordinationOptions(c, options.Embedded.StateDir, settings, s.log))
	if err != nil {
		return err
	}
	s.onStop(coordinator.Close)
	listener, err := s.listen(ctx, options.Bind, secure)
	if err != nil {
		return err
	}

	service := &operations.Service{Cluster: c, Settings: settings, Log: s.log}
	pilots := s.newAutopilots(ctx, service)
	if c.Record != nil {
		if err := s.startOperations(ctx, pilots, options); err != nil {
			return errors.Join(err, listener.Close())
		}
		// A fault here leaves the deployment outstanding, which every submission then reports.
		if err := c.FinishDeployment(ctx); err != nil {
			s.log.WarnContext(ctx, "operations will be refused", "error", err)
		}
		// Only front ends do this, so that a worker's default cannot shorten the history.
		s.inBackground(service.Expire)
		s.inBackground(pilots.Revive)
	}
	if state, err := c.State(ctx); err == nil {
		if err := state.Policy.Validate(); err != nil {
			s.log.WarnContext(ctx, "a rule of the stored policy may never apply", "error", err)
		}
	}
	front := api.NewServer(api.Options{
		Cluster: c, Operations: service, Coordination: coordinator, Tokens: tokens, Settings: settings, Log: s.log,
		Autopilot: pilots, WorkflowsURL: s.workflowsURL,
	})
	go func() { s.fail(front.Serve(listener)) }()
	s.onStop(func() error { return s.drain(front, service) })
	return nil
}

func (s *Server) startWorkerAlone(ctx context.Context, options Options) error {
	c, err := openWritableRoot(ctx, options)
	if err != nil {
		return err
	}
	if c.Record == nil {
		return fault.Conflict("a standalone root has no operations for a worker; " +
			"make a cluster with `graphkeep cluster apply`")
	}
	s.onStop(c.Close)
	service := &operations.Service{Cluster: c, Settings: options.Settings, Log: s.log}
	if err := s.startOperations(ctx, s.newAutopilots(ctx, service), options); err != nil {
		return err
	}
	if options.Bind == "" {
		return nil
	}
	listener, err := s.listen(ctx, options.Bind, nil)
	if err != nil {
		return err
	}
	health := api.NewWorkerServer(api.Options{Cluster: c, Operations: service, Settings: options.Settings, Log: s.log})
	go func() { s.fail(health.Serve(listener)) }()
	s.onStop(health.Close)
	return nil
}

// listen opens the HTTP port and sets s.URL. With a nil secure, it uses no TLS.
func (s *Server) listen(ctx context.Context, address string, secure *tls.Config) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --bind", err)
	}
	if secure == nil {
		s.URL = "http://" + listener.Addr().String()
		return listener, nil
	}
	s.URL = "https://" + listener.Addr().String()
	return tls.NewListener(listener, secure), nil
}
