package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
)

func (s *server) setAutopilot(c *call) error {
	var body contract.AutopilotRequest
	if err := c.accept(access.Maintain, &body); err != nil {
		return err
	}
	if !s.Settings.OperationRoutes && body.Enabled {
		return errRoutesOff
	}
	return c.result(s.Autopilot.Set(c.ctx, c.site, c.state.Policy, c.actor, body))
}

// autopilot shows the tables that the caller may read or maintain.
func (s *server) autopilot(c *call) error {
	if c.requireSome(access.Read) != nil {
		if err := c.requireSome(access.Maintain); err != nil {
			return err
		}
	}
	var query contract.AutopilotQuery
	if err := c.query(&query); err != nil {
		return err
	}
	unread, unmaintained := c.denied(access.Read), c.denied(access.Maintain)
	hidden := func(key string) bool { return unread(key) && unmaintained(key) }
	return c.result(s.Autopilot.Status(c.ctx, c.site, c.state.Policy, ageOf(query.MaxAgeSeconds), hidden))
}
