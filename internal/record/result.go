package record

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
)

// MaxListedTables bounds the tables that an outcome lists, and so the size of the record.
const MaxListedTables = 1024

// ErrCancelled, as the cause of a context's end, stops a run at its next safe boundary.
var ErrCancelled = errors.New("the operation was cancelled")

// Result is how a run ended.
type Result struct {
	// Input is the commit that the run read, and Commit the one that it published, if any.
	Input, Commit string
	Outcome       contract.Outcome
	Timings       contract.Timings
}

// Direct is the result as a run with no record reports it.
func (r Result) Direct(graph string) contract.DirectResult {
	return contract.DirectResult{Graph: graph, InputCommit: r.Input, PublishedCommit: r.Commit, Outcome: r.Outcome, Timings: r.Timings}
}

// Milliseconds is a duration as timings give it.
func Milliseconds(d time.Duration) uint64 { return uint64(max(d, 0).Milliseconds()) }

// CleanupOutcome is the outcome of a cleanup that has removed nothing yet.
func CleanupOutcome(previewed bool) contract.Outcome {
	return contract.Outcome{
		Kind: contract.KindCleanup, Previewed: &previewed,
		CommitsRemoved: new(uint64), FilesRemoved: new(uint64), BytesRemoved: new(uint64),
	}
}

// Undone is a table's outcome when none of its work is published.
func Undone(outcome contract.TableOutcome, state contract.TableState, reason contract.DeferReason, detail string) contract.TableOutcome {
	undone := contract.TableOutcome{
		TypeKey: outcome.TypeKey, Outcome: state, Reason: reason, Detail: detail,
		DurationMS: outcome.DurationMS, SourceBytes: outcome.SourceBytes,
	}
	if outcome.SnapshotsExpired != nil {
		undone.SnapshotsExpired = new(uint64)
	}
	return undone
}

// Unpublished corrects the outcome of a run whose commit did not land, so that
// it claims no work.
func Unpublished(outcome contract.Outcome, cancelled bool) contract.Outcome {
	state, reason, detail := contract.TableFailed, contract.DeferReason(""), "the rewrite was staged but not published"
	if outcome.Kind == contract.KindCleanup {
		detail = "the expiry was staged but not published"
	}
	if cancelled {
		state, reason, detail = contract.TableDeferred, contract.DeferCancelled, ""
	}
	outcome.ResumeAt, outcome.Tables = "", slices.Clone(outcome.Tables)
	for i, table := range outcome.Tables {
		if table.Outcome == contract.TableOptimized {
			outcome.Tables[i] = Undone(table, state, reason, detail)
		}
	}
	if n := outcome.MoreTables[contract.TableOptimized]; n > 0 {
		outcome.MoreTables = maps.Clone(outcome.MoreTables)
		outcome.MoreTables[state] += n
		delete(outcome.MoreTables, contract.TableOptimized)
	}
	if outcome.Artifact != nil && outcome.Artifact.Outcome == contract.ArtifactRefreshed {
		outcome.Artifact = &contract.ArtifactOutcome{Outcome: contract.ArtifactUnchanged}
	}
	return outcome
}

// List adds a table to an outcome, or counts it if the outcome lists as many as it may.
// A failed table takes the place of an unchanged one, if it must.
func List(outcome *contract.Outcome, table contract.TableOutcome) {
	if len(outcome.Tables) < MaxListedTables {
		outcome.Tables = append(outcome.Tables, table)
		return
	}
	if outcome.MoreTables == nil {
		outcome.MoreTables = map[contract.TableState]uint64{}
	}
	counted := table.Outcome
	if table.Outcome == contract.TableFailed {
		unchanged := func(listed contract.TableOutcome) bool { return listed.Outcome == contract.TableUnchanged }
		if i := slices.IndexFunc(outcome.Tables, unchanged); i >= 0 {
			// The old list may be shared with an entry of the record.
			outcome.Tables = slices.Concat(outcome.Tables[:i], outcome.Tables[i+1:], []contract.TableOutcome{table})
			counted = contract.TableUnchanged
		}
	}
	outcome.MoreTables[counted]++
}

// CountTables is the number of an outcome's tables in a state, listed or not.
func CountTables(outcome contract.Outcome, state contract.TableState) uint64 {
	count := outcome.MoreTables[state]
	for _, table := range outcome.Tables {
		if table.Outcome == state {
			count++
		}
	}
	return count
}
