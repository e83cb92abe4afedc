package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/graphkeep/graphkeep/contract"
)

// maxUnchangedShown is how many unchanged tables are listed before they are only counted.
const maxUnchangedShown = 20

func (a *app) printEnvelope(answer contract.OperationEnvelope) error {
	operation := answer.Operation
	if operation == nil {
		return a.print(answer, func(p page) { p.line("unknown") })
	}
	a.warnOfFailures(operation.Outcome)
	return a.print(answer, func(p page) {
		p.outcome(operation.Outcome)
		p.line("%s %s %s", operation.Request.Kind, operation.OperationID, operation.State)
		if operation.State == contract.StateSucceeded {
			p.publication(operation.Outcome, operation.PublishedCommit, operation.Timings)
		}
		if operation.Reason != "" {
			p.line("reason: %s", operation.Reason)
		}
		if operation.CorrelationID != "" {
			p.line("the server's log has more under the correlation id %s", operation.CorrelationID)
		}
	})
}

func (a *app) printDirect(result contract.DirectResult) error {
	a.warnOfFailures(result.Outcome)
	return a.print(result, func(p page) {
		p.outcome(result.Outcome)
		p.publication(result.Outcome, result.PublishedCommit, result.Timings)
	})
}

func (a *app) warnOfFailures(outcome contract.Outcome) {
	for _, table := range outcome.Tables {
		if table.Outcome == contract.TableFailed {
			a.say("warning: table %s failed: %s", cell(table.TypeKey), cell(table.Detail))
		}
	}
	if more := outcome.MoreTables[contract.TableFailed]; more > 0 {
		a.say("warning: %d more tables failed", more)
	}
}

func (p page) publication(outcome contract.Outcome, commit string, timings contract.Timings) {
	switch {
	case commit != "" && timings.GateHoldMS != nil:
		p.line("published commit %s; writers were held for %d ms", commit, *timings.GateHoldMS)
	case commit != "":
		p.line("published commit %s", commit)
	case outcome.Kind == contract.KindOptimize:
		p.line("nothing to publish")
	}
}

func (p page) outcome(outcome contract.Outcome) {
	if outcome.Kind == contract.KindCleanup {
		p.uncleaned(outcome.Tables)
	} else {
		p.tables(outcome.Tables)
	}
	for _, state := range slices.Sorted(maps.Keys(outcome.MoreTables)) {
		p.line("%d more tables %s", outcome.MoreTables[state], state)
	}
	if artifact := outcome.Artifact; artifact != nil && artifact.Outcome != contract.ArtifactUnchanged {
		p.line("%s", strings.TrimSuffix("adjacency artifact "+string(artifact.Outcome)+": "+artifact.Detail, ": "))
	}
	if outcome.ResumeAt != "" {
		p.line("the run stopped before %s", cell(outcome.ResumeAt))
	}
	if outcome.Previewed != nil {
		verb, advice := "removed", ""
		if *outcome.Previewed {
			verb, advice = "would remove", "; add --confirm to do it"
		}
		p.line("%s %d commits and %d files (%s)%s", verb, *outcome.CommitsRemoved, *outcome.FilesRemoved, humanize.IBytes(*outcome.BytesRemoved), advice)
	}
}

// uncleaned shows the tables of which a cleanup deleted nothing.
func (p page) uncleaned(tables []contract.TableOutcome) {
	if len(tables) > 0 {
		p.line("TABLE\tOUTCOME\tWHY NONE OF ITS FILES IS DELETED")
	}
	for _, t := range tables {
		p.line("%s\t%s\t%s", cell(t.TypeKey), t.Outcome, cell(t.Detail))
	}
}

func (p page) tables(tables []contract.TableOutcome) {
	shown := slices.DeleteFunc(slices.Clone(tables), func(t contract.TableOutcome) bool { return t.Outcome == contract.TableUnchanged })
	if len(tables)-len(shown) <= maxUnchangedShown {
		shown = tables
	}
	if len(shown) > 0 {
		p.line("TABLE\tOUTCOME\tFRAGMENTS REMOVED\tADDED\tMS\tDETAIL")
	}
	for _, t := range shown {
		p.line("%s\t%s\t%d\t%d\t%d\t%s", cell(t.TypeKey), t.Outcome, t.FragmentsRemoved, t.FragmentsAdded, t.DurationMS,
			cell(strings.TrimSpace(string(t.Reason)+" "+t.Detail)))
	}
	if len(shown) < len(tables) {
		p.line("%d tables unchanged", len(tables)-len(shown))
	}
}
