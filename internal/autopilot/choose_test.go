package autopilot

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// world makes passes under a clock of its own.
type world struct {
	*state
	now time.Time
}

func newWorld() *world {
	return &world{&state{Enabled: true, settings: settingsOf("a", contract.AutopilotRequest{})}, noon}
}

func optimizing(table string, bytes int64, value float64) job {
	return job{Kind: contract.KindOptimize, Table: table, Bytes: bytes, value: value}
}

func optimized(j job) contract.TableOutcome {
	return contract.TableOutcome{Outcome: contract.TableOptimized, SourceBytes: uint64(j.Bytes)}
}

// pass returns the tables that it ran. outcomeOf may be nil for a run that fails as a whole.
func (w *world) pass(jobs []job, outcomeOf func(job) contract.TableOutcome) (tables []string) {
	w.remember(jobs, w.now)
	w.start("id", w.choose(jobs, w.now), 0, w.now)
	if r := w.Run; r != nil {
		op := &contract.Operation{State: contract.StateFailed}
		for _, j := range r.Jobs {
			if tables = append(tables, j.Table); outcomeOf != nil {
				j.Bytes = min(j.Bytes, r.MaxBytes)
				outcome := outcomeOf(j)
				outcome.TypeKey, op.State = j.Table, contract.StateSucceeded
				op.Outcome.Tables = append(op.Outcome.Tables, outcome)
			}
		}
		w.settle(op, w.now)
		w.rest(w.pauseAfter(r, r.Behind), "", w.now)
	}
	w.now = w.NextPassAt
	return tables
}

func TestTheMostValuableWorkGoesFirst(t *testing.T) {
	jobs := []job{optimizing("low", 1, 1), optimizing("large", runBytes, 2), optimizing("high", 1, 3)}
	w := newWorld()
	require.Equal(t, []string{"high", "low"}, w.pass(jobs, optimized))
	require.Equal(t, noon.Add(breather), w.now, "work is waiting")
	require.Equal(t, []string{"large"}, w.pass(jobs[1:2], optimized))
	require.Equal(t, noon.Add(breather+time.Minute), w.now)
}

func TestATableThatAlwaysFailsIsTriedEverMoreRarelyAndAlone(t *testing.T) {
	for longest, cause := range map[time.Duration]contract.TableOutcome{
		longestRest:         {Outcome: contract.TableFailed},
		longestConflictRest: {Outcome: contract.TableDeferred, Reason: contract.DeferConflict},
	} {
		w, jobs := newWorld(), []job{optimizing("bad", 1, 9), optimizing("good", 1, 1)}
		outcomeOf := func(j job) contract.TableOutcome {
			return map[string]contract.TableOutcome{"bad": cause, "good": optimized(j)}[j.Table]
		}
		var gaps []time.Duration
		require.Equal(t, []string{"bad", "good"}, w.pass(jobs, outcomeOf))
		for last := map[string]time.Time{"bad": noon, "good": noon}; w.now.Before(noon.Add(5 * day)); {
			at := w.now
			ran := w.pass(jobs, outcomeOf)
			require.LessOrEqual(t, len(ran), 1)
			if len(ran) == 0 {
				continue
			}
			if ran[0] == "bad" {
				gaps = append(gaps, at.Sub(last["bad"]))
			}
			require.LessOrEqual(t, at.Sub(last["good"]), time.Minute+2*breather)
			last[ran[0]] = at
		}
		for i, gap := range gaps {
			rest := min(2*time.Minute<<min(i, 20), longest)
			require.True(t, gap >= rest && gap <= rest+time.Minute+2*breather, "try %d came after %s", i, gap)
		}
	}
}

func TestAfterARunFailsAsAWholeItsTablesAreTriedApart(t *testing.T) {
	w, jobs := newWorld(), []job{optimizing("a", 1, 2), optimizing("b", 1, 1)}
	require.Len(t, w.pass(jobs, nil), 2)
	require.Empty(t, w.pass(jobs, nil))
	require.Equal(t, []string{"a"}, w.pass(jobs, nil))
	require.Equal(t, []string{"b"}, w.pass(jobs, optimized))
	require.Zero(t, w.Pasts["optimize b"].Setbacks)
}

// Every table always has work, and together they want far more than the budget.
func TestNoDayPassesTheBudgetAndNoTableStarves(t *testing.T) {
	for seed := range uint64(10) {
		w, random := newWorld(), rand.New(rand.NewPCG(seed, 0))
		w.EverySeconds, w.DailyBytes = 1800, 1000
		var jobs []job
		for n := range 8 {
			jobs = append(jobs, optimizing(fmt.Sprint(n), 1+random.Int64N(1<<(4+n)), random.Float64()))
		}
		spent, runs := map[string]int64{}, map[string]int{}
		for w.now.Before(noon.Add(30 * day)) {
			today := dayOf(w.now)
			w.pass(jobs, func(j job) contract.TableOutcome {
				spent[today] += j.Bytes
				runs[j.Table]++
				return optimized(j)
			})
			require.LessOrEqual(t, spent[today], w.DailyBytes)
		}
		for _, j := range jobs {
			require.GreaterOrEqual(t, runs[j.Table], 3, "seed %d: %v", seed, runs)
		}
	}
}

func TestACleanedTableRestsAndJobsThatAreGoneAreForgotten(t *testing.T) {
	w, jobs := newWorld(), []job{optimizing("a", 1, 9), cleanupJob("a", "")}
	cleanups := 0
	for w.now.Before(noon.Add(3 * time.Hour)) {
		w.pass(jobs, func(j job) contract.TableOutcome {
			if j.Kind == contract.KindCleanup {
				cleanups++
			}
			return optimized(j)
		})
	}
	require.Equal(t, 3, cleanups)
	w.now = w.now.Add(time.Hour)
	w.pass(nil, nil)
	require.Empty(t, w.Pasts)
}

func TestAWindowFollowsItsZoneAndBoundsARun(t *testing.T) {
	for text, left := range map[string]time.Duration{
		"": day, "11:00-12:00": 0, "12:00-12:01": time.Minute, "22:00-06:00": 0, "22:00-13:30": 90 * time.Minute,
		"22:00-13:30 Europe/Paris": 30 * time.Minute, "6:00-08:00 America/New_York": time.Hour,
	} {
		hours, err := parseWindow(text)
		require.NoError(t, err, text)
		require.Equal(t, left, hours.left(noon), text)
	}
	for _, text := range []string{"22:00", "1-2", "10:00-10:00", "10:00-24:30", "10:00-11:00 Local", "10:00-11:00 ../x"} {
		_, err := parseWindow(text)
		require.ErrorContains(t, err, "window", text)
	}
	w, jobs := newWorld(), []job{optimizing("a", 1, 1)}
	w.Window = "11:00-12:01"
	w.start("id", w.choose(jobs, noon), 0, noon)
	require.EqualValues(t, 60_000, w.Run.RunForMS)
	w.Run, w.now = nil, noon.Add(time.Minute)
	require.Empty(t, w.pass(jobs, optimized))
}

// The files of testdata are states that users have. Never write one again.
func TestAStoredStateOpensWhole(t *testing.T) {
	store, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	data, err := os.ReadFile("testdata/1.json")
	require.NoError(t, err)
	subject := Subject{"g", "L"}
	_, err = store.Put(t.Context(), subject.key(), data, storage.Absent)
	require.NoError(t, err)
	stored, _, err := read(t.Context(), store, subject)
	require.NoError(t, err)
	require.Equal(t, &state{
		Counter: 7, Lifetime: "L", Enabled: true, settings: settings{"operator", 30, true, 1000, "22:00-06:00"}, Notice: "n",
		LastPassAt: noon, NextPassAt: noon.Add(time.Minute), Day: "2030-01-01", Spent: 12, CleanedAt: noon.Add(-time.Hour),
		Run: &run{
			OperationID: "01JC000000GKEEP00000000000", Actor: "operator", ChosenAt: noon, MaxBytes: 988, RunForMS: 300_000,
			Jobs: []job{{Kind: contract.KindOptimize, Table: "db:a", Work: "w", Bytes: 5}}, Behind: true, RestMS: 40,
		},
		Pasts: map[string]past{"optimize db:b": {noon, 2, "c", noon.Add(time.Hour)}},
	}, stored)

	other, _, err := read(t.Context(), store, Subject{"g", "a graph made again under that name"})
	require.NoError(t, err)
	require.False(t, other.Enabled)
	_, err = stateFormat.Decode([]byte(`{"format":"autopilot","version":2,"body":{}}`))
	require.ErrorIs(t, err, storage.ErrNewerFormat)
}

func TestATableAboveACeilingSpendsNoBudget(t *testing.T) {
	w := newWorld()
	w.pass([]job{optimizing("large", 1<<30, 1)}, func(j job) contract.TableOutcome {
		return contract.TableOutcome{
			Outcome: contract.TableDeferred, Reason: contract.DeferResourceLimit, SourceBytes: uint64(j.Bytes),
		}
	})
	require.Zero(t, w.Spent)
}

func TestARefusalSetsBackOnlyTheTableThatItNames(t *testing.T) {
	jobs := []job{optimizing("db:a", 1, 1), optimizing("db:ab", 1, 1), optimizing("db:c", 1, 1)}
	w := newWorld()
	w.refuse(jobs, `tables names "db:ab", which the catalog does not have`, w.now)
	require.Equal(t, []string{"db:a", "db:c"}, w.pass(jobs, optimized))

	w = newWorld()
	w.refuse(jobs, "db:secret is in the way", w.now)
	for _, j := range w.choose(jobs, w.now).waiting {
		require.NotContains(t, j.obstacle, "secret")
	}
	require.Empty(t, w.pass(jobs, optimized))
}
