package reclaim

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// The record keeps the outcomes of a graph's cleanup that it is given, so these functions never change one in place.

// tally returns an outcome with more removed.
func tally(outcome contract.Outcome, commits, files, bytes uint64) contract.Outcome {
	outcome.CommitsRemoved = new(*outcome.CommitsRemoved + commits)
	outcome.FilesRemoved = new(*outcome.FilesRemoved + files)
	outcome.BytesRemoved = new(*outcome.BytesRemoved + bytes)
	return outcome
}

// withRemoved counts deleted files, given by table key, in the totals and for the tables that are listed.
func withRemoved(outcome contract.Outcome, byTable map[string][]storage.Object) contract.Outcome {
	for _, files := range byTable {
		outcome = tally(outcome, 0, uint64(len(files)), bytesOf(files))
	}
	outcome.Tables = slices.Clone(outcome.Tables)
	for i, table := range outcome.Tables {
		outcome.Tables[i].FilesRemoved += uint64(len(byTable[table.TypeKey]))
		outcome.Tables[i].BytesRemoved += bytesOf(byTable[table.TypeKey])
	}
	return outcome
}

const versionsKeptWarning = "the bucket keeps versions, so the removed files still take up room; " +
	"give it a lifecycle rule that expires noncurrent versions and their delete markers"

// withWarning returns an outcome that says so if the files which it counts as removed were only hidden.
func withWarning(outcome contract.Outcome, deletes *storage.DeleteWatch) contract.Outcome {
	if deletes.VersionsKept() && *outcome.FilesRemoved > 0 {
		outcome.Warning = versionsKeptWarning
	}
	return outcome
}

// withExpired returns an outcome that lists just the tables which lost snapshots or refs in another.
// Whether one of them fails is judged afresh.
func withExpired(outcome, other contract.Outcome) contract.Outcome {
	outcome.Tables, outcome.MoreTables = nil, nil
	if more := other.MoreTables[contract.TableOptimized]; more > 0 {
		outcome.MoreTables = map[contract.TableState]uint64{contract.TableOptimized: more}
	}
	for _, table := range other.Tables {
		if *cmp.Or(table.SnapshotsExpired, new(uint64))+table.RefsExpired > 0 {
			table.Outcome, table.Detail = contract.TableOptimized, ""
			record.List(&outcome, table)
		}
	}
	return outcome
}

// withFailures returns an outcome in which the selected tables among some are failed. Failed tables
// are listed first, since not all may fit, and each kind is in key order.
func (c *Cleanup) withFailures(ctx context.Context, outcome contract.Outcome, d doubts) contract.Outcome {
	listed := map[string]contract.TableOutcome{}
	for _, table := range outcome.Tables {
		listed[table.TypeKey] = table
	}
	for tableUUID, failure := range d {
		table := listed[failure.key]
		if table.Outcome == contract.TableFailed || !c.scope.has(tableUUID) {
			continue
		}
		table.TypeKey, table.Outcome, table.Detail = failure.key, contract.TableFailed, c.detailOf(ctx, failure)
		table.SnapshotsExpired = cmp.Or(table.SnapshotsExpired, new(uint64))
		listed[failure.key] = table
	}
	outcome.Tables, outcome.MoreTables = nil, maps.Clone(outcome.MoreTables)
	keys := slices.Sorted(maps.Keys(listed))
	for _, state := range []contract.TableState{contract.TableFailed, contract.TableOptimized} {
		for _, key := range keys {
			if listed[key].Outcome == state {
				record.List(&outcome, listed[key])
			}
		}
	}
	return outcome
}

func (c *Cleanup) detailOf(ctx context.Context, failure doubt) string {
	if c.Log == nil {
		return fault.Cut(fault.Public(failure.cause).Message)
	}
	return fault.Detail(ctx, c.Log.With("table", failure.key), failure.cause)
}
