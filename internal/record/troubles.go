package record

import (
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// MaxTroubles bounds the size of the record, and the number of metrics that name a table.
const MaxTroubles = 256

// UnlistedTables stands in a Trouble for the failed tables that an outcome only counts.
const UnlistedTables = "(unlisted)"

// Trouble is a table that the last run of a kind to reach it left failed or deferred.
type Trouble struct {
	Graph    string `json:"graph"`
	Lifetime string `json:"lifetime"`
	// Kind is optimize also for a rewrite. Nothing repeats a rewrite, so the next optimize must be able to end it.
	Kind    contract.OperationKind `json:"kind"`
	Table   string                 `json:"table"`
	Outcome contract.TableState    `json:"outcome"`
}

// reached is false of a table that a run stopped before, or in. Such a run says nothing about the table.
func reached(table contract.TableOutcome) bool {
	return table.Outcome != contract.TableDeferred ||
		table.Reason == contract.DeferConflict || table.Reason == contract.DeferResourceLimit
}

// noteTroubles takes in an operation that has ended. If there are too many troubles, it keeps failed tables before
// deferred ones, and then the latest.
func (r *Record) noteTroubles(entry *Entry) {
	if Previewed(entry.Outcome) {
		return
	}
	troubles := troublesOf(entry)
	for _, earlier := range r.Troubles {
		if !slices.Contains(troubles, earlier) && !entry.supersedes(earlier) {
			troubles = append(troubles, earlier)
		}
	}
	rank := map[contract.TableState]int{contract.TableFailed: 0, contract.TableDeferred: 1}
	slices.SortStableFunc(troubles, func(a, b Trouble) int { return rank[a.Outcome] - rank[b.Outcome] })
	r.Troubles = troubles[:min(len(troubles), MaxTroubles)]
}

func (e *Entry) troubleKind() contract.OperationKind {
	if e.Request.Kind == contract.KindCleanup {
		return contract.KindCleanup
	}
	return contract.KindOptimize
}

func troublesOf(entry *Entry) (troubles []Trouble) {
	add := func(table string, state contract.TableState) {
		troubles = append(troubles, Trouble{entry.Graph, entry.SchemaIdentityDomain, entry.troubleKind(), table, state})
	}
	if entry.Outcome.MoreTables[contract.TableFailed] > 0 {
		add(UnlistedTables, contract.TableFailed)
	}
	for _, table := range entry.Outcome.Tables {
		if reached(table) && (table.Outcome == contract.TableFailed || table.Outcome == contract.TableDeferred) {
			add(table.TypeKey, table.Outcome)
		}
	}
	return troubles
}

// supersedes reports whether an ended operation has later news of a trouble's table.
func (e *Entry) supersedes(trouble Trouble) bool {
	if trouble.Lifetime != e.SchemaIdentityDomain || trouble.Kind != e.troubleKind() {
		return false
	}
	for _, table := range e.Outcome.Tables {
		if table.TypeKey == trouble.Table {
			return reached(table)
		}
	}
	// A table that was asked for and is not listed is well or gone, unless it may be among those only counted.
	return e.State == contract.StateSucceeded && !e.mayHideTrouble() && e.askedFor(trouble.Table)
}

// mayHideTrouble reports whether one of the tables that the outcome only counts failed, or may not have been reached.
func (e *Entry) mayHideTrouble() bool {
	more := e.Outcome.MoreTables
	reachedAll := e.resumes() && e.Outcome.ResumeAt == "" && e.Reason == ""
	return more[contract.TableFailed] > 0 || more[contract.TableDeferred] > 0 && !reachedAll
}

func (e *Entry) askedFor(table string) bool {
	if e.Request.Tables == nil {
		return true
	}
	if table == UnlistedTables {
		return len(e.Outcome.MoreTables) > 0
	}
	return slices.ContainsFunc(e.Request.Tables, func(asked string) bool {
		return tablekey.OfName(asked) == table || tablekey.IsPattern(asked) && tablekey.NewPattern(asked).Matches(table)
	})
}
