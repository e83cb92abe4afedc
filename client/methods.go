package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
)

func callMethod[Result any](ctx context.Context, g *Graph, name string, request any) (Result, error) {
	return call[Result](ctx, g.client, http.MethodPost, g.path+"/methods/"+url.PathEscape(name), request)
}

// Call sends the request of any of contract.Methods, and returns the result's JSON.
//
// With Call and the typed methods alike, a refusal that the protocol names, such as
// a fenced lease or an exceeded lane quota, is a result and not an error.
func (g *Graph) Call(ctx context.Context, method string, request any) ([]byte, error) {
	return callMethod[jsontext.Value](ctx, g, method, request)
}

// SubmitWorkItem adds a work item to the queue named by its kind.
func (g *Graph) SubmitWorkItem(ctx context.Context, request contract.SubmitWorkItemRequest) (contract.SubmitWorkItemResult, error) {
	return callMethod[contract.SubmitWorkItemResult](ctx, g, "SubmitWorkItem", request)
}

// GetWorkItem reads a work item.
func (g *Graph) GetWorkItem(ctx context.Context, request contract.GetWorkItemRequest) (contract.WorkItem, error) {
	return callMethod[contract.WorkItem](ctx, g, "GetWorkItem", request)
}

// ListWorkItems lists a page of a tenant's work items.
func (g *Graph) ListWorkItems(ctx context.Context, request contract.ListWorkItemsRequest) (contract.WorkItemPage, error) {
	return callMethod[contract.WorkItemPage](ctx, g, "ListWorkItems", request)
}

// ClaimWorkItem leases the best ready work item. If the answer is lost, the lease runs out unused.
func (g *Graph) ClaimWorkItem(ctx context.Context, request contract.ClaimWorkItemRequest) (contract.ClaimWorkItemResult, error) {
	return callMethod[contract.ClaimWorkItemResult](ctx, g, "ClaimWorkItem", request)
}

// RenewWorkItemLease extends a lease.
func (g *Graph) RenewWorkItemLease(ctx context.Context, request contract.RenewWorkItemLeaseRequest) (contract.RenewWorkItemLeaseResult, error) {
	return callMethod[contract.RenewWorkItemLeaseResult](ctx, g, "RenewWorkItemLease", request)
}

// CommitWorkItemResult ends a leased attempt.
func (g *Graph) CommitWorkItemResult(ctx context.Context, request contract.CommitWorkItemResultRequest) (contract.WorkItemTransition, error) {
	return callMethod[contract.WorkItemTransition](ctx, g, "CommitWorkItemResult", request)
}

// CancelWorkItem cancels a work item that no worker holds.
func (g *Graph) CancelWorkItem(ctx context.Context, request contract.CancelWorkItemRequest) (contract.WorkItemTransition, error) {
	return callMethod[contract.WorkItemTransition](ctx, g, "CancelWorkItem", request)
}

// DeferWorkItem gives a leased work item back until later.
func (g *Graph) DeferWorkItem(ctx context.Context, request contract.DeferWorkItemRequest) (contract.DeferWorkItemResult, error) {
	return callMethod[contract.DeferWorkItemResult](ctx, g, "DeferWorkItem", request)
}

// ReserveDevelopmentLane reserves the lane that a leased work item intends.
func (g *Graph) ReserveDevelopmentLane(ctx context.Context, request contract.ReserveDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	return callMethod[contract.DevelopmentLaneResult](ctx, g, "ReserveDevelopmentLane", request)
}

// RenewDevelopmentLane extends a hold that was observed recently.
func (g *Graph) RenewDevelopmentLane(ctx context.Context, request contract.RenewDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	return callMethod[contract.DevelopmentLaneResult](ctx, g, "RenewDevelopmentLane", request)
}

// ObserveDevelopmentLane reports a lane's use of disk.
func (g *Graph) ObserveDevelopmentLane(ctx context.Context, request contract.ObserveDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	return callMethod[contract.DevelopmentLaneResult](ctx, g, "ObserveDevelopmentLane", request)
}

// FinishDevelopmentLane confirms that the hold of an ended work item has retired.
func (g *Graph) FinishDevelopmentLane(ctx context.Context, request contract.FinishDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	return callMethod[contract.DevelopmentLaneResult](ctx, g, "FinishDevelopmentLane", request)
}

// CleanupDevelopmentLane records that a retired lane was removed.
func (g *Graph) CleanupDevelopmentLane(ctx context.Context, request contract.CleanupDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	return callMethod[contract.DevelopmentLaneResult](ctx, g, "CleanupDevelopmentLane", request)
}

// QueryDevelopmentLane reads a hold.
func (g *Graph) QueryDevelopmentLane(ctx context.Context, request contract.QueryDevelopmentLaneRequest) (contract.QueryDevelopmentLaneResult, error) {
	return callMethod[contract.QueryDevelopmentLaneResult](ctx, g, "QueryDevelopmentLane", request)
}

// DevelopmentLaneStatus lists a page of a tenant's holds.
func (g *Graph) DevelopmentLaneStatus(ctx context.Context, request contract.DevelopmentLaneStatusRequest) (contract.DevelopmentLaneStatusResult, error) {
	return callMethod[contract.DevelopmentLaneStatusResult](ctx, g, "DevelopmentLaneStatus", request)
}

// UpdateDevelopmentLaneQuota replaces a quota policy.
func (g *Graph) UpdateDevelopmentLaneQuota(ctx context.Context, request contract.UpdateDevelopmentLaneQuotaRequest) (contract.UpdateDevelopmentLaneQuotaResult, error) {
	return callMethod[contract.UpdateDevelopmentLaneQuotaResult](ctx, g, "UpdateDevelopmentLaneQuota", request)
}
