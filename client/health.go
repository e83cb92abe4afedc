package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/graphkeep/graphkeep/contract"
)

// Session says who the caller is, and what they may do.
func (c *Client) Session(ctx context.Context) (contract.Session, error) {
	return call[contract.Session](ctx, c, http.MethodGet, "/session", nil)
}

// Health scores the graph's tables.
func (g *Graph) Health(ctx context.Context, query contract.HealthQuery) (contract.GraphHealth, error) {
	values := url.Values{
		"tables": {query.Tables}, "search": {query.Search}, "sort": {string(query.Sort)},
		"reverse": {strconv.FormatBool(query.Reverse)}, "cursor": {query.Cursor},
		"limit": {strconv.FormatUint(query.Limit, 10)}, "max_age_seconds": {strconv.FormatUint(query.MaxAgeSeconds, 10)},
	}
	return call[contract.GraphHealth](ctx, g.client, http.MethodGet, g.path+"/health?"+values.Encode(), nil)
}

// TableReport describes the table with a key or a dotted name.
func (g *Graph) TableReport(ctx context.Context, table string) (contract.TableReport, error) {
	return call[contract.TableReport](ctx, g.client, http.MethodGet, g.path+"/health/"+url.PathEscape(table), nil)
}

// Savings adds up what the graph's operations have done over a period.
func (g *Graph) Savings(ctx context.Context, query contract.SavingsQuery) (contract.Savings, error) {
	values := url.Values{"period": {string(query.Period)}}
	return call[contract.Savings](ctx, g.client, http.MethodGet, g.path+"/savings?"+values.Encode(), nil)
}

// SetAutopilot turns the graph's autopilot on, as the caller, or off. It is safe to repeat.
func (g *Graph) SetAutopilot(ctx context.Context, request contract.AutopilotRequest) (contract.Autopilot, error) {
	return call[contract.Autopilot](ctx, g.client, http.MethodPut, g.path+"/autopilot", request)
}

// Autopilot says what the graph's autopilot will do next, and why the rest waits.
func (g *Graph) Autopilot(ctx context.Context, query contract.AutopilotQuery) (contract.Autopilot, error) {
	values := url.Values{"max_age_seconds": {strconv.FormatUint(query.MaxAgeSeconds, 10)}}
	return call[contract.Autopilot](ctx, g.client, http.MethodGet, g.path+"/autopilot?"+values.Encode(), nil)
}
