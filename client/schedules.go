package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/graphkeep/graphkeep/contract"
)

// CreateSchedule has an operation submitted at set times, as the caller. It is safe to repeat.
func (g *Graph) CreateSchedule(ctx context.Context, request contract.ScheduleRequest) (contract.Schedule, error) {
	return call[contract.Schedule](ctx, g.client, http.MethodPost, g.path+"/schedules", request)
}

// Schedules lists the graph's schedules, with their last firings.
func (g *Graph) Schedules(ctx context.Context) (contract.ScheduleList, error) {
	return call[contract.ScheduleList](ctx, g.client, http.MethodGet, g.path+"/schedules", nil)
}

// DeleteSchedule deletes a schedule. An operation that it submitted goes on.
func (g *Graph) DeleteSchedule(ctx context.Context, name string) (contract.DeletedSchedule, error) {
	return call[contract.DeletedSchedule](ctx, g.client, http.MethodDelete, g.path+"/schedules/"+url.PathEscape(name), nil)
}

// PauseSchedule keeps a schedule from firing.
func (g *Graph) PauseSchedule(ctx context.Context, name string) (contract.Schedule, error) {
	return g.controlSchedule(ctx, name, "/pause")
}

// ResumeSchedule lets a paused schedule fire again.
func (g *Graph) ResumeSchedule(ctx context.Context, name string) (contract.Schedule, error) {
	return g.controlSchedule(ctx, name, "/resume")
}

// RunSchedule fires a schedule now, as its creator, even if it is paused.
func (g *Graph) RunSchedule(ctx context.Context, name string) (contract.Schedule, error) {
	return g.controlSchedule(ctx, name, "/run")
}

func (g *Graph) controlSchedule(ctx context.Context, name, verb string) (contract.Schedule, error) {
	return call[contract.Schedule](ctx, g.client, http.MethodPost, g.path+"/schedules/"+url.PathEscape(name)+verb, nil)
}
