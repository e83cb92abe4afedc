package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/internal/operations"
)

// shutdownTimeout bounds each wait of an orderly stop: for the run, then for requests.
const shutdownTimeout = 20 * time.Second

// ServeUntil stops the server when ctx ends or its listener or worker fails.
func (s *Server) ServeUntil(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		s.log.Info("shutting down")
	case err = <-s.failed:
	}
	return errors.Join(err, s.Stop())
}

// Stop stops the parts, the last to start first. A second call does nothing.
func (s *Server) Stop() (err error) {
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	s.stops = nil
	return err
}

func (s *Server) onStop(stop func() error) { s.stops = append(s.stops, stop) }

// fail ends ServeUntil, with the first error that it is given.
func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// drain stops taking work. Lookups are answered until the run has ended.
func (s *Server) drain(front *http.Server, service *operations.Service) error {
	service.Drain()
	if s.embedded {
		s.cancelActiveRun(service)
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := front.Shutdown(ctx); err != nil {
		return front.Close()
	}
	return nil
}

// cancelActiveRun ends the runs that no other process could take over.
func (s *Server) cancelActiveRun(service *operations.Service) {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := service.CancelForShutdown(ctx); err != nil {
		s.log.Warn("stopping without having seen the active operation end", "error", err)
	}
}
