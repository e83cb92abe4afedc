package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
)

func (s *server) createSchedule(c *call) error {
	var body contract.ScheduleRequest
	if err := c.read(maxBodyBytes); err != nil {
		return err
	}
	// The body names the action, so whoever holds neither is refused before it is decoded.
	if _, err := s.scope(c); err != nil {
		return err
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if err := c.requireSome(operations.ActionOf(body.Request.Kind)); err != nil {
		return err
	}
	return c.result(s.Operations.CreateSchedule(c.ctx, c.site, c.actor, body))
}

func (s *server) listSchedules(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	return c.result(s.Operations.Schedules(c.ctx, c.site, scope))
}

func (s *server) deleteSchedule(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	name := c.gin.Param("name")
	return c.result(contract.DeletedSchedule{Name: name}, s.Operations.DeleteSchedule(c.ctx, c.site, scope, name))
}

func (s *server) controlSchedule(verb operations.ScheduleVerb) handler {
	return func(c *call) error {
		scope, err := s.scope(c)
		if err != nil {
			return err
		}
		return c.result(s.Operations.ControlSchedule(c.ctx, c.site, scope, c.gin.Param("name"), verb))
	}
}
