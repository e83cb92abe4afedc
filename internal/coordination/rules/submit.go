package rules

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
)

// maxUnfinished is the cap of a submission that names none.
const maxUnfinished = 4096

// The kinds of the items that act on lanes.
const (
	KindLifecycle = "lane.lifecycle"
	KindCleanup   = "lane.cleanup"
)

// ErrKeyReused refuses an idempotency key that another request has.
var ErrKeyReused = fault.Conflict("IDEMPOTENCY_CONFLICT: the idempotency key was used for another request, or by another caller")

// ItemID is the id that a submission to the named graph asks for.
func ItemID(graph string, request contract.SubmitWorkItemRequest) string {
	if request.WorkItemID != nil {
		return *request.WorkItemID
	}
	return fmt.Sprintf("work-item:%x", sha256.Sum256([]byte(graph+"\x00"+request.Context.TenantID+"\x00"+request.IdempotencyKey)))
}

// Admission is what a submission is judged against.
type Admission struct {
	ID    string
	Taken bool
	// Parents has an entry for each id in depends_on.
	Parents map[string]*Item
	Load    Load
	// Submitted counts the graph's items.
	Submitted uint64
}

// Submit makes a new item. After its own id, the result lists the parents for which it waits.
func Submit(request contract.SubmitWorkItemRequest, a Admission, now uint64) (item *Item, result contract.SubmitWorkItemResult, err error) {
	changed := []string{a.ID}
	for _, id := range slices.Sorted(maps.Keys(a.Parents)) {
		switch parent := a.Parents[id]; {
		case parent == nil:
			return nil, result, fault.Invalid("depends_on names %.80q, and there is no such work item", id)
		case parent.Tenant != request.Context.TenantID:
			return nil, result, fault.New(contract.CodeForbidden, "ACCESS_DENIED: depends_on names %.80q, which is another tenant's", id)
		case parent.State != contract.ItemSucceeded:
			changed = append(changed, id)
		}
	}
	limit := cmp.Or(request.MaxTenantInFlight, maxUnfinished)
	if a.Load.Unfinished >= limit {
		return nil, result, fault.Conflict("TENANT_QUOTA: the tenant has %s, and max_tenant_in_flight is %d",
			plural.Count(a.Load.Unfinished, "unfinished work item"), limit)
	}
	if a.Taken {
		return nil, result, fault.Conflict("IDEMPOTENCY_CONFLICT: the work item id %.80q is taken", a.ID)
	}
	item = &Item{
		ID: a.ID, Tenant: request.Context.TenantID, Queue: QueueOf(request.Kind), Priority: request.Priority, Deadline: request.DeadlineUnix,
		MaxAttempts: request.MaxAttempts, CreatedAt: now, UpdatedAt: now, State: contract.ItemReady, Waiting: len(changed) - 1,
	}
	if item.Waiting > 0 {
		item.State = contract.ItemSubmitted
	}
	return item, contract.SubmitWorkItemResult{
		WorkItemID: a.ID, Status: item.State, Created: true, CommandSequence: a.Submitted + 1, IdempotencyKey: request.IdempotencyKey,
		DependencyCount: uint32(len(a.Parents)), AdmittedCount: a.Load.Unfinished + 1, MaxTenantInFlight: limit,
		OutboxID: fmt.Sprintf("outbox:%d", a.Submitted+1), CommandDigest: strings.ToLower(request.CommandDigest),
		ProvenanceRefs: request.ProvenanceRefs, ChangedWorkItemIDs: changed,
	}, nil
}

// Release tells a child that one of the parents for which it waits has succeeded.
func Release(child *Item, now uint64) {
	child.Waiting, child.UpdatedAt = child.Waiting-1, now
	if child.Waiting == 0 && child.State == contract.ItemSubmitted {
		child.State = contract.ItemReady
	}
}

// Submitted is an item with the request that made it.
type Submitted struct {
	*Item
	Request contract.SubmitWorkItemRequest
	Actor   string
}

func (s *Submitted) intent() *contract.DevelopmentLaneIntent {
	return carried[contract.DevelopmentLaneIntent](s, KindLifecycle, "development_lane_intent")
}

func (s *Submitted) cleanupIntent() *contract.DevelopmentLaneCleanupIntent {
	return carried[contract.DevelopmentLaneCleanupIntent](s, KindCleanup, "development_lane_cleanup")
}

// carried reads an intent from the metadata of an item of its kind. One that is not valid counts as missing.
func carried[T any](s *Submitted, kind, name string) *T {
	var fields map[string]jsontext.Value
	intent := new(T)
	if s.Request.Kind != kind || json.Unmarshal(s.Request.Metadata["repository_work_item"], &fields) != nil || contract.Decode(fields[name], intent) != nil {
		return nil
	}
	return intent
}

// Public is the item as a caller sees it.
func (s *Submitted) Public() contract.WorkItem {
	item := contract.WorkItem{WorkItemFacts: contract.WorkItemFacts{
		WorkItemID: s.ID, Context: s.Request.Context, Kind: s.Request.Kind, State: string(s.State), Priority: s.Priority,
		DependsOn: s.Request.DependsOn, InputArtifactRefs: refs(&s.Request.InputRef), OutputArtifactRefs: refs(s.ResultRef),
		Attempt: s.Lease.Attempt, MaxAttempts: s.MaxAttempts, CreatedAtMS: s.CreatedAt, UpdatedAtMS: s.UpdatedAt, IdempotencyKey: s.Request.IdempotencyKey,
		SubmittedBy: s.Actor, ErrorRef: s.ErrorRef, ReasonRef: s.ReasonRef,
	}}
	if s.leased() {
		item.LeaseHolderID, item.LeaseExpiresAtMS = new(s.Lease.Holder), new(s.Until)
	}
	if intent := s.intent(); intent != nil {
		item.LaneIntent = new(intent.Public())
	}
	return item
}

func refs(ref *string) []string {
	if ref == nil || *ref == "" {
		return []string{}
	}
	return []string{*ref}
}
