package record

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// runWith is a run that succeeded over all tables. Each table is given as "KEY OUTCOME [REASON]".
func runWith(kind contract.OperationKind, tables ...string) *Entry {
	entry := &Entry{}
	entry.OperationID, entry.Graph, entry.SchemaIdentityDomain = storage.NewID(), "g", "life"
	entry.State, entry.Request.Kind, entry.Outcome.Kind = contract.StateSucceeded, kind, kind
	for _, table := range tables {
		words := append(strings.Fields(table), "")
		List(&entry.Outcome, contract.TableOutcome{
			TypeKey: words[0], Outcome: contract.TableState(words[1]), Reason: contract.DeferReason(words[2]),
		})
	}
	return entry
}

func troublesAfter(entries ...*Entry) (troubles []string) {
	r := &Record{}
	for _, entry := range entries {
		r.end(entry, entry.State, entry.Reason)
	}
	for _, trouble := range r.Troubles {
		troubles = append(troubles, fmt.Sprint(trouble.Kind, " ", trouble.Table, " ", trouble.Outcome))
	}
	return troubles
}

func TestATroubleHoldsUntilItsTablesNextRun(t *testing.T) {
	const optimize, cleanup = contract.KindOptimize, contract.KindCleanup
	asking := func(tables ...string) func(*Entry) { return func(e *Entry) { e.Request.Tables = tables } }
	counting := func(state contract.TableState, resumeAt string) func(*Entry) {
		return func(e *Entry) {
			e.Outcome.MoreTables, e.Outcome.ResumeAt = map[contract.TableState]uint64{state: 1}, resumeAt
		}
	}
	elsewhere := func(e *Entry) { e.SchemaIdentityDomain = "other" }
	both := []string{"cleanup db:a failed", "optimize db:a failed"}
	onlyCleanup, onlyOptimize := both[:1], both[1:]
	for name, c := range map[string]struct {
		next   *Entry
		adjust func(*Entry)
		want   []string
	}{
		"it heals":            {runWith(optimize, "db:a optimized"), nil, onlyCleanup},
		"a rewrite heals it":  {runWith(contract.KindRewrite, "db:a unchanged"), asking("db:a"), onlyCleanup},
		"it fails again":      {runWith(optimize, "db:a failed"), nil, both},
		"it is gone":          {runWith(optimize, "db:b unchanged"), nil, onlyCleanup},
		"gone from a pattern": {runWith(optimize, "db:b unchanged"), asking("db.*"), onlyCleanup},
		"another table":       {runWith(optimize, "db:b optimized"), asking("db:b"), both},
		"another pattern":     {runWith(optimize, "x:a optimized"), asking("x.*"), both},
		"another graph":       {runWith(optimize, "db:a optimized"), elsewhere, both},
		"out of time":         {runWith(optimize, "db:a deferred gate_hold_limit"), nil, both},
		"cancelled":           {runWith(optimize, "db:a deferred cancelled"), nil, both},
		"a failed run":        {runWith(optimize), func(e *Entry) { e.State = contract.StateFailed }, both},
		"a preview":           {runWith(cleanup), func(e *Entry) { e.Outcome.Previewed = new(true) }, both},
		"an idle cleanup":     {runWith(cleanup), asking("db.a"), onlyOptimize},
		"counted as well":     {runWith(optimize), counting(contract.TableUnchanged, ""), onlyCleanup},
		"counted as reached":  {runWith(optimize), counting(contract.TableDeferred, ""), onlyCleanup},
		"perhaps not reached": {runWith(optimize), counting(contract.TableDeferred, "db:a"), both},
		"perhaps failed": {
			runWith(optimize), counting(contract.TableFailed, ""),
			append([]string{"optimize (unlisted) failed"}, both...),
		},
		"over a ceiling": {
			runWith(optimize, "db:a deferred resource_limit"), nil, []string{both[0], "optimize db:a deferred"},
		},
	} {
		if c.adjust != nil {
			c.adjust(c.next)
		}
		got := troublesAfter(runWith(optimize, "db:a failed"), runWith(cleanup, "db:a failed"), c.next)
		require.ElementsMatch(t, c.want, got, name)
	}
}

func TestTroublesAreBoundedAndKeepFailuresFirst(t *testing.T) {
	var tables []string
	for i := range MaxListedTables - 1 {
		tables = append(tables, fmt.Sprintf("db:t%d deferred conflict", i))
	}
	crowded := runWith(contract.KindOptimize, append(tables, "db:last failed", "db:beyond failed")...)
	troubles := troublesAfter(runWith(contract.KindCleanup, "db:a failed"), crowded)
	require.Len(t, troubles, MaxTroubles)
	failures := []string{"optimize (unlisted) failed", "optimize db:last failed", "cleanup db:a failed"}
	require.Equal(t, failures, troubles[:3])
	require.Empty(t, troublesAfter(crowded, runWith(contract.KindOptimize)))
}

func TestTablesThatARunDidNotReachShareALogLine(t *testing.T) {
	var text bytes.Buffer
	run := runWith(contract.KindOptimize, "db:a optimized", "db:b unchanged", "db:c failed", "db:d deferred conflict",
		"db:e deferred byte_budget", "db:f deferred byte_budget")
	LogTables(t.Context(), slog.New(slog.NewTextHandler(&text, nil)), run.Outcome)
	require.Regexp(t, `^\S+ level=INFO msg="table optimized" table=db:a .*
\S+ level=ERROR msg="table failed" table=db:c outcome=failed
\S+ level=WARN msg="table deferred" table=db:d outcome=deferred reason=conflict
\S+ level=WARN msg="tables left for a later run" count=2 first=db:e reason=byte_budget
$`, text.String())
}

func TestTablesAreLoggedOnceThoughTheWritesAnswerIsLost(t *testing.T) {
	var text bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&text, nil)))
	local, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	store := storagetest.NewFaulty(local)
	keeper := NewKeeper(store, "ledger")
	require.NoError(t, keeper.Create(t.Context()))
	store.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if err := do(); err != nil || call.Verb != storagetest.Put {
			return err
		}
		return storage.ErrUnknown
	})
	for _, id := range []string{storage.NewID(), storage.NewID()} {
		_, err = keeper.Update(t.Context(), func(r *Record) error {
			if r.Find(id) == nil {
				entry := runWith(contract.KindOptimize, "db:a failed")
				entry.OperationID = id
				r.end(entry, contract.StateSucceeded, "")
			}
			return nil
		})
		require.NoError(t, err)
		require.Contains(t, text.String(), `msg="table failed" operation_id=`+id)
	}
	require.Equal(t, 2, strings.Count(text.String(), "table failed"))
}
