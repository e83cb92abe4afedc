package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/graphkeep/graphkeep/contract"
)

// History returns a page of the graph's ended operations, newest first.
func (g *Graph) History(ctx context.Context, query contract.HistoryQuery) (contract.HistoryPage, error) {
	values := url.Values{
		"table": {query.Table}, "kind": {string(query.Kind)}, "state": {string(query.State)},
		"cursor": {query.Cursor}, "limit": {strconv.FormatUint(query.Limit, 10)},
	}
	return call[contract.HistoryPage](ctx, g.client, http.MethodGet, g.path+"/history?"+values.Encode(), nil)
}

// Recall is Lookup, but also finds an operation that only the history has.
func (g *Graph) Recall(ctx context.Context, id string) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodGet, g.path+"/history/"+url.PathEscape(id), nil)
}

// LogPage is Log for a part of the commits.
func (g *Graph) LogPage(ctx context.Context, query contract.LogQuery) (contract.CommitList, error) {
	values := url.Values{"cursor": {query.Cursor}, "limit": {strconv.FormatUint(query.Limit, 10)}}
	return call[contract.CommitList](ctx, g.client, http.MethodGet, g.path+"/commits?"+values.Encode(), nil)
}
