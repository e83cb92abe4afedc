package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/record"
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

// endDirect prints a direct run's result, and returns its verdict. A run on a catalog
// has a result even with an error, since what it did to each table stays done.
func (t *target) endDirect(ctx context.Context, d *direct, result record.Result, err error) error {
	if err == nil || d.site.Attached() && len(result.Outcome.Tables) > 0 {
		// A log in JSON is for a collector. One in text would only repeat to a person what is printed next.
		if t.settings.LogFormat == "json" {
			record.LogTables(ctx, t.log.With("kind", result.Outcome.Kind, "graph", d.site.Name), result.Outcome)
		}
		err = errors.Join(err, t.printDirect(result.Direct(d.site.Name)))
	}
	switch {
	case err == nil && (t.strict || t.catalog.chosen()):
		return checkWhole(result.Outcome, false)
	case d.site.Attached() && fault.Is(err, contract.CodeOutcomeUnknown):
		return doubtError{err}
	}
	return err
}

// ofCommit is empty for an attached catalog, which has no commits.
func ofCommit(preposition, commit string) string {
	if commit == "" {
		return ""
	}
	return " " + preposition + " commit " + commit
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
		a.say("warning: %s failed", plural.Count(more, "more table"))
	}
	if outcome.Warning != "" {
		a.say("warning: %s", outcome.Warning)
	}
}

func (p page) publication(outcome contract.Outcome, commit string, timings contract.Timings) {
	optimized := record.CountTables(outcome, contract.TableOptimized)
	switch {
	case commit != "" && timings.GateHoldMS != nil:
		p.line("published commit %s; writers were held for %d ms", commit, *timings.GateHoldMS)
	case commit != "":
		p.line("published commit %s", commit)
	case outcome.Kind != contract.KindCleanup && optimized > 0:
		p.line("published a snapshot in %d of the tables", optimized)
	case outcome.Kind != contract.KindCleanup:
		p.line("nothing to publish")
	}
}

func (p page) outcome(outcome contract.Outcome) {
	if outcome.Kind == contract.KindCleanup {
		p.cleaned(outcome)
	} else {
		p.tables(outcome, outcome.Kind == contract.KindRewrite)
	}
	for _, state := range slices.Sorted(maps.Keys(outcome.MoreTables)) {
		p.line("%s %s", plural.Count(outcome.MoreTables[state], "more table"), record.StateWords(outcome, state))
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
		var snapshots uint64
		for _, table := range outcome.Tables {
			snapshots += *cmp.Or(table.SnapshotsExpired, new(uint64))
		}
		history := plural.Count(*outcome.CommitsRemoved, "commit")
		if *outcome.CommitsRemoved == 0 && snapshots > 0 {
			history = plural.Count(snapshots, "snapshot")
		}
		p.line("%s %s and %s%s", verb, history, sizedFiles(*outcome.FilesRemoved, *outcome.BytesRemoved), advice)
	}
}

// cleaned shows the tables that a cleanup takes something from, or says why not.
func (p page) cleaned(outcome contract.Outcome) {
	tables := outcome.Tables
	shown := slices.DeleteFunc(slices.Clone(tables), func(t contract.TableOutcome) bool {
		return t.Outcome == contract.TableUnchanged && t.Detail == ""
	})
	if len(shown) > 0 {
		p.line("TABLE\tOUTCOME\tSNAPSHOTS\tREFS\tFILES\tORPHANS\tSIZE\tDETAIL")
	}
	for _, t := range shown {
		p.line("%s\t%s\t%d\t%d\t%d\t%d\t%s\t%s", cell(t.TypeKey), record.StateWords(outcome, t.Outcome),
			*cmp.Or(t.SnapshotsExpired, new(uint64)), t.RefsExpired, t.FilesRemoved, t.OrphansRemoved,
			humanize.IBytes(t.BytesRemoved), cell(t.Detail))
	}
	p.unchanged(len(tables) - len(shown))
}

func (p page) unchanged(count int) {
	if count > 0 {
		p.line("%s unchanged", plural.Count(count, "table"))
	}
}

func sizedFiles(count, bytes uint64) string {
	return fmt.Sprintf("%s (%s)", plural.Count(count, "file"), humanize.IBytes(bytes))
}

func (p page) settings(settings []contract.AppliedSetting) {
	for _, s := range settings {
		source := "its own property"
		if s.Rule != "" {
			source = "the rule for " + cell(s.Rule)
		}
		p.line("%s: %s is %s, by %s", cell(s.TypeKey), s.Name, cell(s.Value), source)
	}
}

// tables gives the effect on each table that has an order or, with sizes, on every one.
func (p page) tables(outcome contract.Outcome, sizes bool) {
	tables := outcome.Tables
	shown := slices.DeleteFunc(slices.Clone(tables), func(t contract.TableOutcome) bool {
		return t.Outcome == contract.TableUnchanged
	})
	if len(tables)-len(shown) <= maxUnchangedShown {
		shown = tables
	}
	if len(shown) > 0 {
		p.line("TABLE\tOUTCOME\tFRAGMENTS REMOVED\tADDED\tMS\tDETAIL")
	}
	for _, t := range shown {
		p.line("%s\t%s\t%d\t%d\t%d\t%s", cell(t.TypeKey), record.StateWords(outcome, t.Outcome),
			t.FragmentsRemoved, t.FragmentsAdded, t.DurationMS, cell(strings.TrimSpace(string(t.Reason)+" "+t.Detail)))
	}
	p.unchanged(len(tables) - len(shown))
	for _, t := range shown {
		if t.Effect != nil && (sizes || len(t.Effect.Keys) > 0) {
			p.effect(cell(t.TypeKey), t.Effect)
		}
	}
}

func (p page) effect(key string, e *contract.TableEffect) {
	p.line("%s: %s -> %s", key, sizedFiles(e.FilesBefore, e.BytesBefore), sizedFiles(e.FilesAfter, e.BytesAfter))
	for _, k := range e.Keys {
		p.line("%s: a filter for one %s reads %.1f%% -> %.1f%% of the bytes",
			key, cell(k.Column), 100*k.ReadBefore, 100*k.ReadAfter)
	}
}
