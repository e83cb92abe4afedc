package record

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
)

var tableLevels = map[contract.TableState]slog.Level{
	contract.TableUnchanged: slog.LevelDebug,
	contract.TableOptimized: slog.LevelInfo,
	contract.TableDeferred:  slog.LevelWarn,
	contract.TableFailed:    slog.LevelError,
}

// LogTables logs a line for each table of a run that has ended. The tables that the run did not get to may be
// thousands, so above the debug level they share one line.
func LogTables(ctx context.Context, log *slog.Logger, outcome contract.Outcome) {
	var unreached []contract.TableOutcome
	for _, table := range outcome.Tables {
		level := tableLevels[table.Outcome]
		if !reached(table) {
			level = slog.LevelDebug
			unreached = append(unreached, table)
		}
		log.Log(ctx, level, "table "+StateWords(outcome, table.Outcome), tableAttributes(outcome.Kind, table)...)
	}
	if len(unreached) > 0 {
		log.WarnContext(ctx, "tables left for a later run",
			"count", len(unreached), "first", unreached[0].TypeKey, "reason", unreached[0].Reason)
	}
	for _, state := range slices.Sorted(maps.Keys(outcome.MoreTables)) {
		log.Log(ctx, tableLevels[state], "more tables "+StateWords(outcome, state), "count", outcome.MoreTables[state])
	}
}

// StateWords says for people what a run did with the tables in a state. In JSON a cleanup's are "optimized" too.
func StateWords(outcome contract.Outcome, state contract.TableState) string {
	switch {
	case state != contract.TableOptimized:
		return string(state)
	case Previewed(outcome):
		return "would change"
	case outcome.Kind == contract.KindCleanup:
		return "cleaned"
	}
	return string(state)
}

// Previewed reports whether a run only said what it would do.
func Previewed(outcome contract.Outcome) bool { return outcome.Previewed != nil && *outcome.Previewed }

func tableAttributes(kind contract.OperationKind, table contract.TableOutcome) []any {
	attributes := []any{"table", table.TypeKey, "outcome", table.Outcome}
	if table.Reason != "" {
		attributes = append(attributes, "reason", table.Reason)
	}
	if table.Detail != "" {
		attributes = append(attributes, "detail", table.Detail)
	}
	switch {
	case table.Outcome != contract.TableOptimized:
		return attributes
	case kind == contract.KindCleanup:
		return append(attributes, "files_removed", table.FilesRemoved, "bytes_removed", table.BytesRemoved)
	}
	return append(attributes, "fragments_removed", table.FragmentsRemoved, "fragments_added", table.FragmentsAdded,
		"bytes_written", table.BytesWritten, "duration_ms", table.DurationMS)
}

// endedBy returns the operations that a swap ends.
func endedBy(before, next *Record) []*Entry {
	return slices.DeleteFunc(slices.Clone(next.Terminal), before.retains)
}

// retains reports whether the record holds this very end of an operation. Of two swaps that race to end one, only
// the winner's time is stored.
func (r *Record) retains(ended *Entry) bool {
	return slices.ContainsFunc(r.Terminal, func(e *Entry) bool {
		sameTime := e.EndedAt != nil && ended.EndedAt != nil && e.EndedAt.Equal(*ended.EndedAt)
		return e == ended || e.OperationID == ended.OperationID && sameTime
	})
}
