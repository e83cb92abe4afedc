package maintenance

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
)

// artifactRank orders what tables did with the artifact. The highest is the run's.
var artifactRank = map[contract.ArtifactState]int{contract.ArtifactRefreshed: 1, contract.ArtifactSkipped: 2, contract.ArtifactFailed: 3}

func graver(a, b contract.ArtifactOutcome) contract.ArtifactOutcome {
	if artifactRank[b.Outcome] > artifactRank[a.Outcome] {
		return b
	}
	return a
}

// emptyOutcome is the run's outcome before it lists any table.
func (o *Optimize) emptyOutcome(cursor Cursor) contract.Outcome {
	outcome := contract.Outcome{
		Kind: o.kind(), StartAt: cursor.StartAt,
		Tables: []contract.TableOutcome{}, Artifact: &contract.ArtifactOutcome{Outcome: contract.ArtifactUnchanged},
	}
	if o.Tables == nil && (cursor.Stop == contract.DeferGateHoldLimit || cursor.Stop == contract.DeferByteBudget) {
		outcome.ResumeAt = o.order[cursor.Next].TypeKey
	}
	return outcome
}

// outcome lists every table of the run in visit order.
func (o *Optimize) outcome(cursor Cursor, results map[string]tableResult) contract.Outcome {
	outcome := o.emptyOutcome(cursor)
	for i, entry := range o.order {
		result, visited := results[entry.TypeKey]
		if !visited {
			result.Outcome = contract.TableOutcome{TypeKey: entry.TypeKey, Outcome: contract.TableUnchanged}
		}
		if i >= cursor.Next {
			result.Outcome = deferred(result.Outcome, cursor.Stop, "")
		}
		*outcome.Artifact = graver(*outcome.Artifact, result.Artifact)
		record.List(&outcome, result.Outcome)
	}
	return outcome
}
