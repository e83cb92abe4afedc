package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var g = Graph{"ledger", "lifetime"}

func options(database Database) Options {
	return Options{Database: database, Ring: seal.Setting{Name: "KEY", Text: strings.Repeat("ab", 32)}}
}

func opened(t *testing.T, database Database) *Store {
	s, err := Open(t.Context(), options(database))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func put(tx *Tx, key string) {
	tx.SaveReplay(ReplayKey{Key: key}, Replay{Result: []byte("1")}, time.Nanosecond)
}

func do(t *testing.T, s *Store, run func(*Tx)) error {
	return s.Do(t.Context(), g, func(tx *Tx) error { run(tx); return nil })
}

func has(t *testing.T, s *Store, key string) (found bool) {
	require.NoError(t, do(t, s, func(tx *Tx) { found = tx.Replay(ReplayKey{Key: key}) != nil }))
	return found
}

var cases = map[string]func(*testing.T, Database){
	"a call that fails spoils no other in its transaction": func(t *testing.T, database Database) {
		s, err := open(t.Context(), options(database))
		require.NoError(t, err)
		refusal := fault.Conflict("no")
		runs := []func(*Tx) error{
			func(tx *Tx) error { put(tx, "0"); return nil },
			func(tx *Tx) error { put(tx, "1"); return refusal },
			func(*Tx) error { return refusal },
			func(tx *Tx) error { put(tx, "3"); panic("a bug") },
			func(tx *Tx) error { put(tx, "4"); put(tx, "0"); return nil },
			func(tx *Tx) error { put(tx, "5"); return nil },
		}
		// Queued before the store serves, they are sure to share a transaction.
		s.calls = make(chan *call, len(runs))
		var calls []*call
		for i, run := range runs {
			calls = append(calls, &call{ctx: t.Context(), graph: g, run: run, done: make(chan struct{})})
			s.calls <- calls[i]
		}
		s.running.Go(s.serve)
		for i, code := range []contract.ErrorCode{"", contract.CodeConflict, contract.CodeConflict, contract.CodeInternal, contract.CodeServiceUnavailable, ""} {
			<-calls[i].done
			require.True(t, code == "" && calls[i].err == nil || fault.Is(calls[i].err, code), "call %d: %v", i, calls[i].err)
			require.Equal(t, code == "", has(t, s, fmt.Sprint(i)))
		}
		require.NoError(t, s.Close())
	},
	"two stores lose no update": func(t *testing.T, database Database) {
		stores, seen := []*Store{opened(t, database), opened(t, database)}, make([]uint64, 200)
		errs := make([]error, len(seen))
		var callers sync.WaitGroup
		for i := range seen {
			callers.Go(func() { errs[i] = do(t, stores[i%2], func(tx *Tx) { seen[i] = tx.ItemCount(); tx.count(1) }) })
		}
		callers.Wait()
		require.NoError(t, errors.Join(errs...))
		for count := range uint64(len(seen)) {
			require.Contains(t, seen, count)
		}
	},
	"the clock is in Unix milliseconds": func(t *testing.T, database Database) {
		s, before := opened(t, database), time.Now().Add(-time.Millisecond)
		var now uint64
		require.NoError(t, do(t, s, func(tx *Tx) { now = tx.Now }))
		require.WithinRange(t, time.UnixMilli(int64(now)), before, time.Now().Add(time.Millisecond))
	},
	"a newer version is refused, also by a store that is open": func(t *testing.T, database Database) {
		s := opened(t, database)
		require.NoError(t, do(t, s, func(tx *Tx) { tx.exec("UPDATE gk_meta SET version = version + 1") }))
		require.ErrorIs(t, do(t, s, func(*Tx) {}), storage.ErrNewerFormat)
		_, err := Open(t.Context(), options(database))
		require.ErrorIs(t, err, storage.ErrNewerFormat)
	},
	"a sealed value opens only in its own row": func(t *testing.T, database Database) {
		s := opened(t, database)
		require.NoError(t, do(t, s, func(tx *Tx) {
			put(tx, "a")
			put(tx, "b")
			tx.exec("UPDATE gk_replays SET sealed = (SELECT sealed FROM gk_replays WHERE id = $1)", tx.name("", "", "a"))
		}))
		require.True(t, has(t, s, "a"))
		require.ErrorIs(t, do(t, s, func(tx *Tx) { tx.Replay(ReplayKey{Key: "b"}) }), storage.ErrDamaged)
		_, err := Rotate(t.Context(), Options{Database: database, Ring: seal.Setting{Text: strings.Repeat("cd", 32) + " " + strings.Repeat("ab", 32)}})
		require.ErrorIs(t, err, storage.ErrDamaged)
		require.True(t, has(t, s, "a"), "a rotation that fails changes nothing")
	},
	"deletions go on until nothing is left": func(t *testing.T, database Database) {
		s := opened(t, database)
		for _, remove := range []func(context.Context) error{s.ExpireReplays, func(ctx context.Context) error { return s.Drop(ctx, g) }} {
			require.NoError(t, do(t, s, func(tx *Tx) {
				tx.Now = 0
				for i := range sweepRows + 1 {
					put(tx, fmt.Sprint(i))
				}
			}))
			require.NoError(t, remove(t.Context()))
			left := -1
			require.NoError(t, do(t, s, func(tx *Tx) { tx.row("SELECT count(*) FROM gk_replays", nil, &left) }))
			require.Zero(t, left)
		}
	},
}

func TestSQLite(t *testing.T) {
	database := func(t *testing.T) Database { return SQLite(filepath.Join(t.TempDir(), "db")) }
	for name, run := range cases {
		t.Run(name, func(t *testing.T) { run(t, database(t)) })
	}
	t.Run("commits are flushed", func(t *testing.T) {
		var synchronous int
		require.NoError(t, do(t, opened(t, database(t)), func(tx *Tx) { tx.row("PRAGMA synchronous", nil, &synchronous) }))
		require.Equal(t, 2, synchronous, "FULL")
	})
	t.Run("no call reads or sorts more rows than it needs", func(t *testing.T) {
		require.NoError(t, do(t, opened(t, database(t)), func(tx *Tx) {
			before := maps.Clone(tx.statements)
			tx.Due("t", true)
			tx.Best("t", nil)
			tx.Best("t", new("queue"))
			tx.TakeChildren("a")
			tx.Rivals(contract.ReserveDevelopmentLaneRequest{})
			for _, request := range []contract.DevelopmentLaneStatusRequest{{}, {Cursor: new("a")}, {LaneID: new("a")}, {HoldID: new("a")}, {WorkItemID: new("a")}} {
				tx.Holds(request, 1)
			}
			for _, query := range slices.Collect(maps.Keys(tx.statements)) {
				if before[query] != nil {
					continue
				}
				var step string
				tx.rows("EXPLAIN QUERY PLAN "+query, []any{1, 1, 1, 1}, func() {
					assert.NotRegexp(t, `SCAN|TEMP B-TREE|\(graph=\?( AND id>\?)?\)`, step, query)
					for _, filter := range []string{"lane", "item"} {
						assert.Equal(t, strings.Contains(query, " "+filter+" ="), strings.Contains(step, filter+"=?"), query)
					}
				}, new(int), new(int), new(int), &step)
			}
		}))
	})
	t.Run("a full database refuses writes and recovers", func(t *testing.T) {
		s := opened(t, database(t))
		err := do(t, s, func(tx *Tx) {
			tx.script("PRAGMA max_page_count = 1")
			tx.SaveReplay(ReplayKey{Key: "big"}, Replay{Digest: make([]byte, 1<<20), Result: []byte("1")}, 0)
		})
		require.Equal(t, contract.EffectsNone, fault.Public(err).Disposition.Effects)
		require.False(t, has(t, s, "big"))
	})
}

func TestPostgreSQL(t *testing.T) {
	server := testkit.StartPostgres(t)
	for name, run := range cases {
		t.Run(name, func(t *testing.T) { run(t, PostgreSQL(server.NewDatabase(t))) })
		t.Run("behind PgBouncer, "+name, func(t *testing.T) { run(t, PostgreSQL(server.NewPooledDatabase(t))) })
	}
	for name, run := range postgresCases {
		t.Run(name, func(t *testing.T) { run(t, server) })
	}
	t.Run("commits are flushed whatever the session's default", func(t *testing.T) {
		var setting string
		s := opened(t, PostgreSQL(server.NewDatabase(t)+"&synchronous_commit=off"))
		require.NoError(t, do(t, s, func(tx *Tx) { tx.row("SHOW synchronous_commit", nil, &setting) }))
		require.Equal(t, "on", setting)
	})
	t.Run("a statement that gets no answer is given up", func(t *testing.T) {
		s, err := open(t.Context(), options(PostgreSQL(server.NewDatabase(t))))
		require.NoError(t, err)
		require.ErrorIs(t, s.transact(t.Context(), func(t *session) { t.timeout = time.Millisecond; t.script("SELECT pg_sleep(1)") }), context.DeadlineExceeded)
		require.NoError(t, s.Close())
	})
	t.Run("a crash of the server loses no answered call, and is told truly", func(t *testing.T) {
		database := PostgreSQL(server.NewDatabase(t))
		s, idle := opened(t, database), opened(t, database)
		require.NoError(t, do(t, s, func(tx *Tx) { put(tx, "answered") }))
		err := do(t, s, func(tx *Tx) { put(tx, "in doubt"); server.Stop() })
		require.True(t, fault.Is(err, contract.CodeOutcomeUnknown), "%v", err)
		err = do(t, s, func(tx *Tx) { put(tx, "refused") })
		require.True(t, fault.Is(err, contract.CodeServiceUnavailable), "%v", err)
		require.NotContains(t, fault.Public(err).Message, "127.0.0.1")

		server.Start()
		require.True(t, has(t, s, "answered"))
		require.False(t, has(t, idle, "refused"))
	})
}
