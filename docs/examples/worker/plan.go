package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
)

// newKey names one request. After a lost answer, send the request again with the same key.
func newKey() string { return rand.Text() }

// ensurePolicy gives the tenant a quota policy, without which it can reserve nothing.
func (w worker) ensurePolicy(ctx context.Context) error {
	const lanes, disk = 10, 10 << 30
	policy := contract.DevelopmentLaneQuotaPolicy{
		PolicyName: "example", PolicyVersion: "1", MinTTLMS: 1000, MaxTTLMS: 10 * leaseMS, MaxObservationStalenessMS: leaseMS,
		TenantCountLimit: lanes, TenantPredictedDiskBytes: disk, TenantObservedDiskBytes: disk, TenantRetainedDiskBytes: disk,
		OwnerCountLimit: lanes, OwnerPredictedDiskBytes: disk, OwnerObservedDiskBytes: disk, OwnerRetainedDiskBytes: disk,
		SessionCountLimit: lanes, SessionPredictedDiskBytes: disk, SessionObservedDiskBytes: disk, SessionRetainedDiskBytes: disk,
		WorkspaceCountLimit: lanes, WorkspacePredictedDiskBytes: disk, WorkspaceObservedDiskBytes: disk, WorkspaceRetainedDiskBytes: disk,
		RepositoryCountLimit: lanes, RepositoryPredictedDiskBytes: disk, RepositoryObservedDiskBytes: disk, RepositoryRetainedDiskBytes: disk,
		HostCountLimit: lanes, HostPredictedDiskBytes: disk, HostObservedDiskBytes: disk, HostRetainedDiskBytes: disk,
		GlobalCountLimit: lanes, GlobalPredictedDiskBytes: disk, GlobalObservedDiskBytes: disk, GlobalRetainedDiskBytes: disk,
	}
	result, err := w.UpdateDevelopmentLaneQuota(ctx, contract.UpdateDevelopmentLaneQuotaRequest{TenantRef: tenant, Policy: policy, IdempotencyKey: newKey()})
	// The request expects no earlier policy, so it is stale if there is one.
	if err == nil && result.Decision != contract.LaneAccepted && result.Decision != contract.LaneStale {
		return fmt.Errorf("the policy's decision is %s", result.Decision)
	}
	return err
}

func newIntent() contract.DevelopmentLaneIntent {
	id := newKey()
	return contract.DevelopmentLaneIntent{
		DevelopmentLaneTerms: contract.DevelopmentLaneTerms{
			TenantRef: tenant, RequestID: id, LaneID: id, OwnerID: name, SessionID: id, FairnessGroup: "default",
			RepositoryID: "docs", BaseRef: "main", BaseSHA: strings.Repeat("0", 40), Branch: "lanes/" + id,
			HostTargetKind: contract.HostLocal, ResourceReservationID: "none", WorkspaceRef: "scratch",
			QuotaPolicyName: "example", QuotaPolicyVersion: "1", PredictedDiskBytes: 1 << 20, TTLMS: leaseMS,
			InputFingerprint: fmt.Sprintf("v1:%x", sha256.Sum256([]byte(id))),
		},
		DevelopmentLanePlacement: contract.DevelopmentLanePlacement{HostRef: "this-host", WorktreeLocator: "lane-" + id},
	}
}

// submitAndClaim queues an item that carries an intent, and leases it.
func (w worker) submitAndClaim(ctx context.Context, kind, field string, intent any) (lease contract.DevelopmentLaneLease, err error) {
	carried, err := json.Marshal(map[string]any{field: intent})
	if err != nil {
		return lease, err
	}
	item, err := w.SubmitWorkItem(ctx, contract.SubmitWorkItemRequest{
		Context: contract.RequestContext{TenantID: tenant, Graph: w.graph, AuthenticationMethod: contract.AuthenticationLocalProcess},
		Kind:    kind, Metadata: map[string]jsontext.Value{"repository_work_item": carried}, MaxAttempts: 1, IdempotencyKey: newKey(),
		CommandDigest: fmt.Sprintf("%x", sha256.Sum256([]byte(kind))), PolicyDigest: "none", CatalogDigest: "none", ModelDigest: "none",
	})
	if err != nil {
		return lease, err
	}
	// A worker that takes whatever comes would set QueueRef instead of WorkItemID.
	claim, err := w.ClaimWorkItem(ctx, contract.ClaimWorkItemRequest{TenantRef: tenant, WorkItemID: &item.WorkItemID, WorkerRef: name, LeaseMS: leaseMS, MaxTenantInFlight: 100})
	if err != nil {
		return lease, err
	} else if !claim.Claimed {
		return lease, fmt.Errorf("nothing was claimed: %s", claim.Reason)
	}
	fmt.Println("claimed:", *claim.Kind)
	return contract.DevelopmentLaneLease{
		TenantRef: tenant, WorkItemID: *claim.WorkItemID, OwnerID: name, Attempt: *claim.Attempt,
		LeaseEpoch: *claim.LeaseEpoch, FencingToken: *claim.FencingToken, WorkItemFence: fmt.Sprintf("lease-fence-v1:%d", *claim.LeaseEpoch),
	}, nil
}
