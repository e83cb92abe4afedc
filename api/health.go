package api

import (
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// ageOf stops at a year, so that no number overflows.
func ageOf(seconds uint64) time.Duration {
	return time.Duration(min(seconds, 365*24*3600)) * time.Second
}

func (s *server) health(c *call) error {
	if err := c.requireSome(access.Read); err != nil {
		return err
	}
	var query contract.HealthQuery
	if err := c.query(&query); err != nil {
		return err
	}
	if err := health.CheckQuery(query); err != nil {
		return err
	}
	survey, err := s.survey(c, query)
	if err != nil {
		return err
	}
	return c.result(survey.Page(query), nil)
}

func (s *server) survey(c *call, query contract.HealthQuery) (*health.Survey, error) {
	if asked := health.Asked(query); asked != nil {
		if err := c.requireTables(access.Read, asked); err != nil {
			return nil, err
		}
		return s.Autopilot.Surveyor.Survey(c.ctx, c.site, asked)
	}
	survey, err := s.Autopilot.Surveyor.Recent(c.ctx, c.site, ageOf(query.MaxAgeSeconds))
	if err == nil && !c.state.Policy.PermitsAll(c.asks(access.Read)) {
		survey = survey.Without(c.hidden())
	}
	return survey, err
}

func (s *server) tableReport(c *call) error {
	key := tablekey.OfName(c.gin.Param("table"))
	if err := c.requireKeys(access.Read, key); err != nil {
		return err
	}
	report, err := s.Autopilot.Surveyor.Report(c.ctx, c.site, key)
	if err != nil {
		return err
	}
	// A catalog may have found the table under another spelling.
	if err := c.requireTables(access.Read, []string{key}); err != nil {
		return err
	}
	for _, action := range []access.Action{access.Maintain, access.Reclaim} {
		asked := []string{key}
		if action == access.Reclaim && !c.site.Attached() {
			asked = nil
		}
		if c.requireTables(action, asked) == nil {
			report.Actions = append(report.Actions, string(action))
		}
	}
	return c.result(report, nil)
}

func (s *server) savings(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	var query contract.SavingsQuery
	if err := c.query(&query); err != nil {
		return err
	}
	return c.result(s.Operations.Savings(c.ctx, scope, query))
}
