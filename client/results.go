package client

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
)

// GetOperationResult reads a finished operation as an OperationResult.
func (g *Graph) GetOperationResult(ctx context.Context, request contract.GetOperationRequest) (contract.OperationResult, error) {
	return callMethod[contract.OperationResult](ctx, g, "GetOperationResult", request)
}

// GetAnalyticsJob reads an operation, finished or not, as an AnalyticsJob.
func (g *Graph) GetAnalyticsJob(ctx context.Context, request contract.GetOperationRequest) (contract.AnalyticsJob, error) {
	return callMethod[contract.AnalyticsJob](ctx, g, "GetAnalyticsJob", request)
}

// GetTraceOutcome reads a finished operation as a TraceOutcome.
func (g *Graph) GetTraceOutcome(ctx context.Context, request contract.GetOperationRequest) (contract.TraceOutcome, error) {
	return callMethod[contract.TraceOutcome](ctx, g, "GetTraceOutcome", request)
}
