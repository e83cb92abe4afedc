package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/metrics"
)

// serveMetrics names every graph, so it answers one actor only. That actor is a
// setting and not a grant, so that a scrape is answered while storage is away.
func (s *server) serveMetrics(c *call) error {
	if err := s.identify(c); err != nil {
		return err
	}
	if c.actor != s.Settings.MetricsActor {
		return fault.New(contract.CodeForbidden, "the metrics are for the actor that GRAPHKEEP_METRICS_ACTOR names, which is not %q", c.actor)
	}
	metrics.Handler(metrics.Root(c.ctx, s.Autopilot, s.Log)).ServeHTTP(c.gin.Writer, c.gin.Request)
	return nil
}
