package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/workers"
)

// ErrStateDirNotLocal means that the options leave an embedded Temporal no directory for its database.
var ErrStateDirNotLocal = errors.New("the embedded Temporal keeps its database on a local disk: " +
	"name a directory with --state-dir, or use an external Temporal with --temporal")

func (s *Server) newAutopilots(ctx context.Context, service *operations.Service) *autopilot.Service {
	surveyor := health.NewSurveyor(ctx, service.Settings.Optimize, s.log)
	s.onStop(surveyor.Close)
	return &autopilot.Service{Operations: service, Surveyor: surveyor}
}

// startOperations connects the services to the Temporal that the root is stamped with, and starts the workers.
func (s *Server) startOperations(ctx context.Context, pilots *autopilot.Service, options Options) error {
	service := pilots.Operations
	c := service.Cluster
	receiver, err := options.Settings.Webhook()
	if err != nil {
		return err
	}
	temporal, err := s.dialTemporal(ctx, c, options.Temporal, options.Embedded)
	if err != nil {
		return err
	}
	service.Runner, pilots.Waker = temporal, temporal
	s.workflowsURL = temporal.WorkflowsURL(cmp.Or(options.Settings.TemporalUI, s.UIURL))
	service.Sole = s.embedded
	service.Stamp, err = temporal.Identity(ctx)
	if err != nil {
		return err
	}
	if err := c.Bind(ctx, cluster.TemporalRole, service.Stamp, false); err != nil {
		return err
	}
	if err := temporal.UseSearchAttributes(ctx); err != nil {
		s.log.WarnContext(ctx, "workflows go without search attributes; add these as keywords, and restart",
			"attributes", workers.SearchAttributes(), "error", err)
	}
	if s.embedded {
		if err := temporal.EndLeftovers(ctx, c.Record); err != nil {
			return err
		}
		if err := service.AdoptSchedules(ctx); err != nil {
			s.log.WarnContext(ctx, "schedules of the first release are skipped until the next start", "error", err)
		}
	}
	if receiver != nil {
		stopWebhooks, err := temporal.StartWebhooks(service, receiver)
		if err != nil {
			return err
		}
		s.onStop(func() error {
			stopWebhooks()
			return nil
		})
	}
	if options.NoWorker {
		return nil
	}
	worker := temporal.NewWorker(service, s.fail)
	if err := worker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	s.onStop(func() error {
		worker.Stop()
		return nil
	})
	stopAutopilots, err := temporal.StartAutopilots(pilots)
	if err != nil {
		return err
	}
	s.onStop(func() error {
		stopAutopilots()
		return nil
	})
	return nil
}

// inBackground runs work until the server stops.
func (s *Server) inBackground(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	s.onStop(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

// dialTemporal connects to the Temporal at address. If that is empty, it first embeds one.
func (s *Server) dialTemporal(
	ctx context.Context, c *cluster.Cluster, address string, options embedded.Options,
) (*workers.Temporal, error) {
	s.temporalAddress = address
	external := address != ""
	if !external {
		if err := s.embedTemporal(c, options); err != nil {
			return nil, err
		}
	}
	state, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	connection := workers.Connection{Address: s.temporalAddress, External: external, Ledger: state.Ledger, Log: s.log}
	temporal, err := workers.Dial(ctx, connection)
	if err != nil {
		return nil, err
	}
	s.onStop(func() error {
		temporal.Close()
		return nil
	})
	return temporal, nil
}

func (s *Server) embedTemporal(c *cluster.Cluster, options embedded.Options) error {
	options.Log, options.Keywords = s.log, workers.SearchAttributes()
	options.StateDir = cmp.Or(options.StateDir, c.Store.Location("state"))
	if strings.Contains(options.StateDir, "://") {
		return ErrStateDirNotLocal
	}
	running, err := embedded.Start(options)
	if err != nil {
		return err
	}
	s.onStop(running.Stop)
	s.temporalAddress, s.embedded = running.Address, true
	if running.UIAddress != "" {
		s.UIURL = "http://" + running.UIAddress
	}
	return nil
}
