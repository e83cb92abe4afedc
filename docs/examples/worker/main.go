// Command worker takes one development lane through its whole life. It plays
// the planner too, so that it needs nothing but a server and a token:
//
//	GRAPHKEEP_BEARER_TOKEN=... go run ./docs/examples/worker -server http://127.0.0.1:8080 -graph people
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

const (
	tenant  = "example"
	name    = "worker-1"
	leaseMS = 60_000
)

type worker struct {
	*client.Graph
	graph string
	// workspace is the directory in which locators are resolved.
	workspace string
}

func main() {
	server := flag.String("server", "http://127.0.0.1:8080", "the server's URL")
	graph := flag.String("graph", "people", "the graph")
	workspace := flag.String("workspace", os.TempDir(), "the directory in which to make the lane")
	flag.Parse()
	w := worker{client.New(*server, os.Getenv("GRAPHKEEP_BEARER_TOKEN")).Graph(*graph), *graph, *workspace}
	if err := w.run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (w worker) run(ctx context.Context) error {
	if err := w.ensurePolicy(ctx); err != nil {
		return err
	}
	// The server never gives a placement back, so a worker has to know it by other means.
	intent := newIntent()
	lease, err := w.submitAndClaim(ctx, "lane.lifecycle", "development_lane_intent", intent)
	if err != nil {
		return err
	}
	hold, err := granted(w.ReserveDevelopmentLane(ctx, contract.ReserveDevelopmentLaneRequest{DevelopmentLaneLease: lease, Intent: intent, IdempotencyKey: newKey()}))
	if err != nil {
		return fmt.Errorf("reserve: %w", err)
	}
	fmt.Println("reserved:", hold.State)

	dir, notes := filepath.Join(w.workspace, intent.WorktreeLocator), []byte("work in progress\n")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "notes.txt"), notes, 0o600)); err != nil {
		return err
	}
	if hold, err = w.heartbeat(ctx, lease, hold, 1, uint64(len(notes))); err != nil {
		return fmt.Errorf("renew: %w", err)
	}
	fmt.Println("renewed:", hold.ObservedDiskBytes, "bytes in use")

	if hold, err = w.finish(ctx, lease, hold); err != nil {
		return fmt.Errorf("finish: %w", err)
	}
	fmt.Println("finished:", hold.State)

	if hold, err = w.cleanUp(ctx, lease, hold, dir); err != nil {
		return fmt.Errorf("clean up: %w", err)
	}
	fmt.Println("cleaned up:", hold.State)
	return nil
}

// heartbeat keeps the item and the lane. A long job repeats it, and stops work as soon as it fails.
func (w worker) heartbeat(ctx context.Context, lease contract.DevelopmentLaneLease, hold *contract.DevelopmentLaneHold, beat, bytes uint64) (*contract.DevelopmentLaneHold, error) {
	renewal, err := w.RenewWorkItemLease(ctx, contract.RenewWorkItemLeaseRequest{WorkItemLease: itemLease(lease), LeaseMS: leaseMS})
	if err != nil {
		return nil, err
	} else if !renewal.Renewed {
		return nil, fmt.Errorf("the lease is %s", *renewal.Reason)
	}
	// Only a lane that was observed recently can be renewed.
	hold, err = granted(w.ObserveDevelopmentLane(ctx, contract.ObserveDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision,
		ObservationRevision: beat, ObservedDiskBytes: bytes, IdempotencyKey: newKey(),
	}))
	if err != nil {
		return nil, err
	}
	return granted(w.RenewDevelopmentLane(ctx, contract.RenewDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision, TTLMS: leaseMS, IdempotencyKey: newKey(),
	}))
}

// finish commits the item, which retires the hold, and fetches the retired hold.
func (w worker) finish(ctx context.Context, lease contract.DevelopmentLaneLease, hold *contract.DevelopmentLaneHold) (*contract.DevelopmentLaneHold, error) {
	if err := w.succeed(ctx, lease); err != nil {
		return nil, err
	}
	return granted(w.FinishDevelopmentLane(ctx, contract.FinishDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision, TerminalState: contract.ItemSucceeded, IdempotencyKey: newKey(),
	}))
}

// cleanUp removes the lane under a work item of its own, so that any worker could do it after a crash.
func (w worker) cleanUp(ctx context.Context, lease contract.DevelopmentLaneLease, hold *contract.DevelopmentLaneHold, dir string) (*contract.DevelopmentLaneHold, error) {
	cleaner, err := w.submitAndClaim(ctx, "lane.cleanup", "development_lane_cleanup",
		contract.DevelopmentLaneCleanupIntent{HoldID: hold.HoldID, LaneID: hold.LaneID, ExpectedHoldRevision: hold.HoldRevision})
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	hold, err = granted(w.CleanupDevelopmentLane(ctx, contract.CleanupDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision,
		CleanupWorkItemID: cleaner.WorkItemID, CleanupWorkItemFence: cleaner.WorkItemFence, CleanupAttempt: cleaner.Attempt,
		CleanupLeaseEpoch: cleaner.LeaseEpoch, CleanupFencingToken: cleaner.FencingToken, RemovalProofRef: "removed", IdempotencyKey: newKey(),
	}))
	if err != nil {
		return nil, err
	}
	return hold, w.succeed(ctx, cleaner)
}

func (w worker) succeed(ctx context.Context, lease contract.DevelopmentLaneLease) error {
	result, err := w.CommitWorkItemResult(ctx, contract.CommitWorkItemResultRequest{WorkItemLease: itemLease(lease), Outcome: contract.WorkSucceeded, IdempotencyKey: newKey()})
	if err == nil && result.Status != contract.TransitionSucceeded {
		return fmt.Errorf("the commit is %s", result.Status)
	}
	return err
}

// granted turns a refusal, which is an ordinary result, into an error.
func granted(result contract.DevelopmentLaneResult, err error) (*contract.DevelopmentLaneHold, error) {
	if err == nil && result.Decision != contract.LaneAccepted && result.Decision != contract.LaneIdempotent {
		err = fmt.Errorf("the decision is %s", result.Decision)
	}
	return result.Hold, err
}

func itemLease(l contract.DevelopmentLaneLease) contract.WorkItemLease {
	return contract.WorkItemLease{Tenant: l.TenantRef, WorkItemID: l.WorkItemID, WorkerID: l.OwnerID, LeaseEpoch: l.LeaseEpoch, FencingToken: l.FencingToken}
}
