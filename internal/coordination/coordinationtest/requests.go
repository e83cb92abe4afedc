// Package coordinationtest makes valid requests of the typed protocol, for tests to vary.
package coordinationtest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
)

// The usual graph, worker and length of a lease.
const (
	Graph   = "g"
	Worker  = "worker"
	LeaseMS = 60_000
)

// Planted starts every private value in these requests.
const Planted = "planted-secret"

// Key returns a new idempotency key.
func Key() string { return rand.Text() }

// Submit adds an item of kind "job" that may be attempted three times.
func Submit(tenant, id string) contract.SubmitWorkItemRequest {
	return contract.SubmitWorkItemRequest{
		Context:    contract.RequestContext{TenantID: tenant, Graph: Graph, AuthenticationMethod: contract.AuthenticationLocalProcess},
		WorkItemID: &id, IdempotencyKey: Key(), Kind: "job", MaxAttempts: 3, InputRef: "input",
		CommandDigest: strings.Repeat("aB", 32), PolicyDigest: "policy", CatalogDigest: "catalog", ModelDigest: "model",
	}
}

// SubmitLane adds an item that intends a lane.
func SubmitLane(id string, intent contract.DevelopmentLaneIntent) contract.SubmitWorkItemRequest {
	return carrying(Submit(intent.TenantRef, id), rules.KindLifecycle, "development_lane_intent", intent)
}

// SubmitCleanup adds an item that cleans a hold at its present revision.
func SubmitCleanup(id string, hold *contract.DevelopmentLaneHold) contract.SubmitWorkItemRequest {
	intent := contract.DevelopmentLaneCleanupIntent{HoldID: hold.HoldID, LaneID: hold.LaneID, ExpectedHoldRevision: hold.HoldRevision}
	return carrying(Submit(hold.TenantRef, id), rules.KindCleanup, "development_lane_cleanup", intent)
}

func carrying(request contract.SubmitWorkItemRequest, kind, name string, intent any) contract.SubmitWorkItemRequest {
	encoded, _ := json.Marshal(map[string]any{name: intent}) // an intent always encodes
	request.Kind, request.Metadata = kind, map[string]jsontext.Value{"repository_work_item": encoded}
	return request
}

// Claim asks for any of a tenant's items.
func Claim(tenant string) contract.ClaimWorkItemRequest {
	return contract.ClaimWorkItemRequest{TenantRef: tenant, WorkerRef: Worker, LeaseMS: LeaseMS, MaxTenantInFlight: 4096}
}

// Lease names the lease that a claim granted.
func Lease(tenant string, claim contract.ClaimWorkItemResult) contract.WorkItemLease {
	return contract.WorkItemLease{
		Tenant: tenant, WorkItemID: *claim.WorkItemID, WorkerID: *claim.LeaseHolderRef, LeaseEpoch: *claim.LeaseEpoch, FencingToken: *claim.FencingToken,
	}
}

// LaneLease is Lease in the words of lanes.
func LaneLease(tenant string, claim contract.ClaimWorkItemResult) contract.DevelopmentLaneLease {
	return contract.DevelopmentLaneLease{
		TenantRef: tenant, WorkItemID: *claim.WorkItemID, OwnerID: *claim.LeaseHolderRef, Attempt: *claim.Attempt,
		LeaseEpoch: *claim.LeaseEpoch, FencingToken: *claim.FencingToken, WorkItemFence: rules.Fence(*claim.LeaseEpoch),
	}
}

// Commit ends an attempt.
func Commit(lease contract.WorkItemLease, outcome string) contract.CommitWorkItemResultRequest {
	return contract.CommitWorkItemResultRequest{WorkItemLease: lease, IdempotencyKey: Key(), Outcome: outcome}
}

// Intent wants a lane of 100 bytes for two leases' time. Intents of different names exclude each other in nothing.
func Intent(tenant, name string) contract.DevelopmentLaneIntent {
	return contract.DevelopmentLaneIntent{
		DevelopmentLaneTerms: contract.DevelopmentLaneTerms{
			TenantRef: tenant, RequestID: "request:" + name, LaneID: "lane:" + name, RepositoryID: "repository", BaseRef: "main",
			BaseSHA: strings.Repeat("a", 40), Branch: "branch/" + name, HostTargetKind: contract.HostInventoryAlias, ResourceReservationID: "reservation",
			WorkspaceRef: "workspace", OwnerID: Worker, SessionID: "session", FairnessGroup: "group", QuotaPolicyName: "usual", QuotaPolicyVersion: "1",
			PredictedDiskBytes: 100, TTLMS: 2 * LeaseMS, InputFingerprint: "v1:" + strings.Repeat("f", 64),
		},
		DevelopmentLanePlacement: contract.DevelopmentLanePlacement{
			HostTargetAlias: new(Planted + "-alias"), HostRef: Planted + "-host", WorktreeLocator: Planted + "-locator/" + name,
		},
	}
}

// Reserve asks for a lane under a lease.
func Reserve(lease contract.DevelopmentLaneLease, intent contract.DevelopmentLaneIntent) contract.ReserveDevelopmentLaneRequest {
	return contract.ReserveDevelopmentLaneRequest{DevelopmentLaneLease: lease, Intent: intent, IdempotencyKey: Key()}
}

// SetPolicy replaces a revision of a policy with one that allows a million holds and bytes in every scope.
func SetPolicy(tenant string, revision uint64) contract.UpdateDevelopmentLaneQuotaRequest {
	var policy contract.DevelopmentLaneQuotaPolicy
	for _, field := range reflect.ValueOf(&policy).Elem().Fields() {
		if field.CanUint() {
			field.SetUint(1_000_000)
		}
	}
	policy.PolicyName, policy.PolicyVersion, policy.MinTTLMS, policy.MaxObservationStalenessMS = "usual", "1", 1000, LeaseMS/2
	return contract.UpdateDevelopmentLaneQuotaRequest{TenantRef: tenant, Policy: policy, ExpectedPolicyRevision: revision, IdempotencyKey: Key()}
}

// Reveals reports whether data holds a planted value: plain, in hexadecimal or in base64.
func Reveals(data []byte) bool {
	forms := []string{Planted, hex.EncodeToString([]byte(Planted))}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(Planted[skip:skip+12])))
	}
	text := string(data)
	for _, form := range forms {
		if strings.Contains(text, form) {
			return true
		}
	}
	return false
}

// RequireNothingPlanted reads every file under a directory. So that the search
// is known to cover the stored rows, some file must hold the public text.
func RequireNothingPlanted(t testing.TB, dir, public string) {
	t.Helper()
	found := false
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(name)
		}
		if os.IsNotExist(err) {
			return nil // a running database deletes files
		}
		require.False(t, Reveals(data), "%s holds a private value", name)
		found = found || strings.Contains(string(data), public)
		return err
	}))
	require.True(t, found, "no file holds %q", public)
}
