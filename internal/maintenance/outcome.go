package maintenance

import (
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// maxListedTables bounds the size of a record.
const maxListedTables = 1024

// Result is how a run ended.
type Result struct {
	// Input is the commit that the run read, and Commit the one that it published, if any.
	Input, Commit string
	Outcome       contract.Outcome
	Timings       contract.Timings
}

// Direct is the result as a run with no record reports it.
func (r Result) Direct(g *graph.Graph) contract.DirectResult {
	return contract.DirectResult{Graph: g.Name, InputCommit: r.Input, PublishedCommit: r.Commit, Outcome: r.Outcome, Timings: r.Timings}
}

// artifactRank orders what tables did with the artifact. The highest is the run's.
var artifactRank = map[contract.ArtifactState]int{contract.ArtifactRefreshed: 1, contract.ArtifactSkipped: 2, contract.ArtifactFailed: 3}

// outcome lists every table of the run in visit order.
func (o *Optimize) outcome(cursor Cursor, results map[string]tableResult) contract.Outcome {
	outcome := contract.Outcome{
		Kind: contract.KindOptimize, StartAt: cursor.StartAt,
		Tables: []contract.TableOutcome{}, Artifact: &contract.ArtifactOutcome{Outcome: contract.ArtifactUnchanged},
	}
	if o.Tables == nil && (cursor.Stop == contract.DeferGateHoldLimit || cursor.Stop == contract.DeferByteBudget) {
		outcome.ResumeAt = o.order[cursor.Next].Key
	}
	for i, entry := range o.order {
		result, visited := results[entry.Key]
		if !visited {
			result.Outcome = contract.TableOutcome{TypeKey: entry.Key, Outcome: contract.TableUnchanged}
		}
		if i >= cursor.Next {
			result.Outcome = deferred(result.Outcome, cursor.Stop, "")
		}
		if artifactRank[result.Artifact.Outcome] > artifactRank[outcome.Artifact.Outcome] {
			*outcome.Artifact = result.Artifact
		}
		if i < maxListedTables {
			outcome.Tables = append(outcome.Tables, result.Outcome)
			continue
		}
		if outcome.MoreTables == nil {
			outcome.MoreTables = map[contract.TableState]uint64{}
		}
		outcome.MoreTables[result.Outcome.Outcome]++
	}
	return outcome
}

// undone is a table's outcome when none of its work is published.
func undone(outcome contract.TableOutcome, state contract.TableState, reason contract.DeferReason, detail string) contract.TableOutcome {
	outcome.Outcome, outcome.Reason, outcome.Detail = state, reason, detail
	outcome.FragmentsRemoved, outcome.FragmentsAdded = 0, 0
	return outcome
}

// Unpublished corrects the outcome of a run whose commit did not land, so that
// it claims no work.
func Unpublished(outcome contract.Outcome, cancelled bool) contract.Outcome {
	state, reason, detail := contract.TableFailed, contract.DeferReason(""), "the rewrite was staged but not published"
	if cancelled {
		state, reason, detail = contract.TableDeferred, contract.DeferCancelled, ""
	}
	outcome.ResumeAt, outcome.Tables = "", slices.Clone(outcome.Tables)
	for i, table := range outcome.Tables {
		if table.Outcome == contract.TableOptimized {
			outcome.Tables[i] = undone(table, state, reason, detail)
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
