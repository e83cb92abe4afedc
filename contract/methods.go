package contract

import (
	"reflect"
	"slices"
)

// Method is one call of the typed protocol: a POST of Request to
// /graphs/{graph}/methods/{Name}, of at most MaxMethodBytes, answered by Result.
type Method struct {
	Name string
	// Action is what the policy must permit on the graph.
	Action          string
	Summary         string
	Request, Result reflect.Type
}

func method[Request, Result any](name, action, summary string) Method {
	return Method{name, action, summary, reflect.TypeFor[Request](), reflect.TypeFor[Result]()}
}

// CoordinationMethods lists the methods of work items and development lanes.
func CoordinationMethods() []Method {
	return []Method{
		method[SubmitWorkItemRequest, SubmitWorkItemResult]("SubmitWorkItem", "coordinate", "Add a work item to a queue."),
		method[GetWorkItemRequest, WorkItem]("GetWorkItem", "coordinate", "Read a work item."),
		method[ListWorkItemsRequest, WorkItemPage]("ListWorkItems", "coordinate", "List a tenant's work items."),
		method[ClaimWorkItemRequest, ClaimWorkItemResult]("ClaimWorkItem", "coordinate", "Lease the best ready work item."),
		method[RenewWorkItemLeaseRequest, RenewWorkItemLeaseResult]("RenewWorkItemLease", "coordinate", "Extend a lease."),
		method[CommitWorkItemResultRequest, WorkItemTransition]("CommitWorkItemResult", "coordinate", "End a leased attempt."),
		method[CancelWorkItemRequest, WorkItemTransition]("CancelWorkItem", "coordinate", "Cancel a work item that no worker holds."),
		method[DeferWorkItemRequest, DeferWorkItemResult]("DeferWorkItem", "coordinate", "Give a leased work item back until later."),
		method[ReserveDevelopmentLaneRequest, DevelopmentLaneResult]("ReserveDevelopmentLane", "coordinate", "Reserve a lane."),
		method[RenewDevelopmentLaneRequest, DevelopmentLaneResult]("RenewDevelopmentLane", "coordinate", "Extend a hold."),
		method[ObserveDevelopmentLaneRequest, DevelopmentLaneResult]("ObserveDevelopmentLane", "coordinate", "Report a lane's use of disk."),
		method[FinishDevelopmentLaneRequest, DevelopmentLaneResult]("FinishDevelopmentLane", "coordinate", "Retire a hold."),
		method[CleanupDevelopmentLaneRequest, DevelopmentLaneResult]("CleanupDevelopmentLane", "coordinate", "Record that a lane was removed."),
		method[QueryDevelopmentLaneRequest, QueryDevelopmentLaneResult]("QueryDevelopmentLane", "coordinate", "Read a hold."),
		method[DevelopmentLaneStatusRequest, DevelopmentLaneStatusResult]("DevelopmentLaneStatus", "coordinate", "List a tenant's holds."),
		method[UpdateDevelopmentLaneQuotaRequest, UpdateDevelopmentLaneQuotaResult]("UpdateDevelopmentLaneQuota", "admin", "Replace a quota policy."),
	}
}

// kindAction is the action of an operation's kind.
const kindAction = "maintain or reclaim"

// Methods lists every method: those of coordination, those of rows, and those that read an operation.
func Methods() []Method {
	return append(CoordinationMethods(),
		method[MutationBatch, OperationResult]("ApplyMutationBatch", "change", "Change rows of several tables in one commit."),
		method[ReadKnowledgeRequest, KnowledgeBatch]("ReadKnowledge", "export", "Read a page of one table at one commit."),
		method[GetOperationRequest, OperationResult]("GetOperationResult", kindAction, "Read a finished operation as an OperationResult."),
		method[GetOperationRequest, AnalyticsJob]("GetAnalyticsJob", kindAction, "Read an operation, finished or not, as an AnalyticsJob."),
		method[GetOperationRequest, TraceOutcome]("GetTraceOutcome", kindAction, "Read a finished operation as a TraceOutcome."),
	)
}

// MethodNamed finds one of Methods.
func MethodNamed(name string) (Method, bool) {
	methods := Methods()
	if i := slices.IndexFunc(methods, func(m Method) bool { return m.Name == name }); i >= 0 {
		return methods[i], true
	}
	return Method{}, false
}
