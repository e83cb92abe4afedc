package workers

import (
	"context"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/workflows"
)

// recordQueries answers the record query of a run that has left its slot from the record. A workflow that was
// terminated never learns how its operation ended.
type recordQueries struct {
	interceptor.WorkerInterceptorBase
	service *operations.Service
}

func (r *recordQueries) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &recordQuery{interceptor.WorkflowInboundInterceptorBase{Next: next}, r.service}
}

type recordQuery struct {
	interceptor.WorkflowInboundInterceptorBase
	service *operations.Service
}

// HandleQuery may read storage, since a query leaves nothing in the history.
func (r *recordQuery) HandleQuery(ctx workflow.Context, query *interceptor.HandleQueryInput) (any, error) {
	if query.QueryType == workflows.RecordQuery {
		execution := workflow.GetInfo(ctx).WorkflowExecution
		run := record.Run{OperationID: execution.ID, RunID: execution.RunID}
		if operation := r.service.Left(context.Background(), run); operation != nil {
			return operation, nil
		}
	}
	return r.Next.HandleQuery(ctx, query)
}
