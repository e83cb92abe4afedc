package metrics

import (
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/internal/cluster"
)

const (
	// surveyAge is how often scrapes have the tables surveyed.
	surveyAge = 5 * time.Minute
	// scoredTables bounds the series of one graph's scores.
	scoredTables = 100
)

// health has a graph's figures from the scrape after its first survey on. No scrape waits for one.
func (r reading) health(pilots *autopilot.Service, state *cluster.State) {
	var (
		scores      = r.gauge("table_health_score", "The score of each of a graph's worst tables.", "graph", "table")
		grades      = r.gauge("health_tables", "Tables by their grade.", "graph", "grade")
		small       = r.gauge("health_small_files", "Data files under half the target size.", "graph")
		reclaimable = r.gauge("health_reclaimable_bytes", "About what a cleanup would free.", "graph")
		surveyed    = r.gauge("health_timestamp_seconds", "When the tables were surveyed.", "graph")
	)
	for name, lifetime := range state.Graphs {
		survey := pilots.Surveyor.Last(pilots.Operations.Cluster.SiteAt(state, name, lifetime), surveyAge)
		if survey == nil {
			continue
		}
		for _, t := range survey.Worst(scoredTables) {
			scores.WithLabelValues(name, t.TypeKey).Set(float64(t.Score))
		}
		totals := survey.Totals
		for grade, count := range map[contract.HealthGrade]uint64{
			contract.GradeGood: totals.Good, contract.GradeFair: totals.Fair,
			contract.GradePoor: totals.Poor, contract.GradeBlocked: totals.Blocked,
		} {
			grades.WithLabelValues(name, string(grade)).Set(float64(count))
		}
		small.WithLabelValues(name).Set(float64(totals.SmallFiles))
		reclaimable.WithLabelValues(name).Set(float64(totals.ReclaimableBytes))
		surveyed.WithLabelValues(name).Set(float64(survey.At.Unix()))
	}
}

func (r reading) autopilots(ctx context.Context, pilots *autopilot.Service) error {
	var (
		states = r.gauge("autopilot_state", "1 for on, off, or stopped if it turned itself off.", "graph", "state")
		spent  = r.gauge("autopilot_budget_used_ratio", "The share of today's bytes that it has rewritten.", "graph")
		due    = r.gauge("autopilot_next_pass_timestamp_seconds", "When its next pass is due.", "graph")
	)
	all, err := pilots.All(ctx)
	for _, status := range all {
		state := "off"
		if status.Enabled {
			state = "on"
			spent.WithLabelValues(status.Graph).Set(float64(status.BytesToday) / float64(status.DailyBytes))
		} else if status.Notice != "" {
			state = "stopped"
		}
		states.WithLabelValues(status.Graph, state).Set(1)
		if status.NextPassAt != nil {
			due.WithLabelValues(status.Graph).Set(float64(status.NextPassAt.Unix()))
		}
	}
	return err
}
