package coordination

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/coordination/store"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var oldKey, newKey = strings.Repeat("0a", 32), strings.Repeat("1b", 32)

// refusedStart returns why a front end with other options does not start.
func (s *site) refusedStart(t *testing.T, change func(*Options)) string {
	_, err := Start(t.Context(), changed(s.Options, change))
	require.Error(t, err)
	return err.Error()
}

func (s *site) rotate(t *testing.T) int {
	rows, err := Rotate(t.Context(), s.Options)
	require.NoError(t, err)
	return rows
}

func TestNothingIsMadeUntilTheFirstPermittedCall(t *testing.T) {
	s := backend{}.site(t)
	s.StateDir = filepath.Join(s.StateDir, "odd ?#%20 name", "state")
	w := s.start(t)
	w.as("planner").refuses(valid.Claim(tenant), contract.CodeForbidden, "coordinate")
	_, err := Rotate(t.Context(), s.Options)
	require.ErrorContains(t, err, "no key to rotate")
	require.NoDirExists(t, s.StateDir)
	require.Empty(t, w.caller.State.Bindings)

	w.submit("a")
	require.FileExists(t, filepath.Join(s.StateDir, databaseFile))
	info, err := os.Stat(filepath.Join(s.StateDir, keyFile))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode().Perm())
}

// remote is a root that is not a directory.
type remote struct{ storage.Store }

func (remote) Location(key string) string { return "s3://bucket/" + key }

func TestARemoteRootNeedsAPlaceForTheState(t *testing.T) {
	s := backend{}.site(t)
	s.StateDir, s.Cluster.Store = "", remote{s.Cluster.Store}
	s.start(t).refuses(valid.Claim(tenant), contract.CodeServiceUnavailable, "--state-dir")
}

func TestAWrongDatabaseOrKeyStopsTheStart(t *testing.T) {
	onBothStores(t, func(t *testing.T, b backend) {
		s := b.site(t)
		s.start(t).submit("a")

		said := s.refusedStart(t, func(o *Options) { o.Keys = newKey })
		require.Contains(t, said, "put that key in GRAPHKEEP_COORDINATION_KEY")
		require.NotContains(t, said, newKey)
		lost := filepath.Join(t.TempDir(), "lost.key")
		require.Contains(t, s.refusedStart(t, func(o *Options) { o.KeyFile = lost }), lost)
		require.NoFileExists(t, lost)
		require.NotContains(t, s.refusedStart(t, func(o *Options) { o.DatabaseURL = "postgres://user:hunter2@127.0.0.1:port/x" }), "hunter2")

		another := b.site(t)
		move := func(o *Options) { o.DatabaseURL, o.StateDir = another.DatabaseURL, another.StateDir }
		require.Contains(t, s.refusedStart(t, move), "graphkeep cluster rebind")
		require.Equal(t, "ready", s.start(t).get("a").State)

		require.NoError(t, s.Cluster.Bind(t.Context(), Role, "", true))
		move(&s.Options)
		require.Empty(t, s.start(t).drain())
	})
}

func TestRotationKeepsEverythingAndRetiresTheOldKey(t *testing.T) {
	onBothStores(t, func(t *testing.T, b backend) {
		s := b.site(t)
		s.Keys = oldKey
		behind := s.start(t)
		behind.setPolicy(changed(valid.SetPolicy(tenant, 0), limiting("HostCountLimit", 1)), contract.LaneAccepted)
		l := behind.lane("a")
		request := l.reservation()
		answer := l.gets(request, contract.LaneAccepted)
		for range 120 {
			behind.submit(valid.Key())
		}
		_, err := Rotate(t.Context(), s.Options)
		require.ErrorContains(t, err, "put a new key before it")

		s.Keys = newKey + "," + oldKey
		l.world = s.start(t)
		require.Equal(t, 121+1+124, s.rotate(t), "requests, holds and replays")
		behind.refuses(valid.Claim(tenant), contract.CodeServiceUnavailable, "a key that this process does not have")
		require.Equal(t, answer, l.gets(request, contract.LaneAccepted))
		s.refusedStart(t, func(o *Options) { o.Keys = oldKey })

		s.Keys = newKey
		w := s.start(t)
		samePlace, sameHost := w.lane("b", func(i *intent) { i.WorktreeLocator = l.intent.WorktreeLocator }), w.lane("c")
		samePlace.gets(samePlace.reservation(), contract.LaneExclusivity)
		sameHost.gets(sameHost.reservation(), contract.LaneQuota)
		l.gets(l.succeed().cleaning(), contract.LaneAccepted)
		sameHost.gets(sameHost.reservation(), contract.LaneAccepted)

		dir := s.StateDir
		if b.postgres != nil {
			dir = b.postgres.Dir()
		}
		valid.RequireNothingPlanted(t, dir, "lane:c")
	})
}

func TestAKeyFileIsRotatedUnderARunningServer(t *testing.T) {
	s := backend{}.site(t)
	l := s.start(t).reserved("a")
	file := filepath.Join(s.StateDir, keyFile)
	before, err := os.ReadFile(file)
	require.NoError(t, err)
	s.rotate(t)
	l.gets(l.observation(1, 1), contract.LaneAccepted)
	s.refusedStart(t, func(o *Options) { o.Keys = string(before) })

	// A rotation that died between the file and the database leaves a first key that is not in use.
	after, err := os.ReadFile(file)
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(after), string(before)))
	require.NoError(t, os.WriteFile(file, append([]byte(newKey+"\n"), after...), 0o600))
	s.start(t).get("a")
	s.rotate(t)
	s.Keys = newKey
	require.NotNil(t, s.start(t).get("a").LaneIntent)
}

func TestAGraphMadeAgainStartsEmptyAndOldStateIsSwept(t *testing.T) {
	onBothStores(t, func(t *testing.T, b backend) {
		s := b.site(t)
		old := s.start(t)
		old.reserved("a")
		foreign := old.empty(t)
		l, submitted := foreign.lane("a"), valid.Submit(tenant, "b")
		request := l.reservation()
		l.gets(request, contract.LaneAccepted)
		must[contract.SubmitWorkItemResult](foreign, submitted)
		for _, graphs := range [][]string{{"h"}, {"h", valid.Graph}} {
			_, err := s.Cluster.Apply(t.Context(), "operator", declaration(graphs...))
			require.NoError(t, err)
		}

		w := s.start(t)
		require.Equal(t, contract.DevelopmentLaneStatusResult{Complete: true, Holds: []contract.DevelopmentLaneHold{}}, w.status())
		w.reserved("a")
		sweep := func(after int64) {
			w.wait(after)
			require.NoError(t, w.service.sweep(t.Context(), w.service.store.Load()))
		}
		sweep(24 * 3600 * 1000)
		l.gets(request, contract.LaneAccepted)
		sweep(laneKeys.keep.Milliseconds())
		l.gets(request, contract.LaneIdempotent)
		require.True(t, must[contract.SubmitWorkItemResult](foreign, submitted).Replayed)

		require.Len(t, w.status().Holds, 1)
		require.Equal(t, contract.DevelopmentLaneStatusResult{Complete: true, Holds: []contract.DevelopmentLaneHold{}}, old.status())
		old.refuses(contract.GetWorkItemRequest{TenantRef: tenant, WorkItemID: "a"}, contract.CodeNotFound, "no work item")
		graphs, err := w.service.store.Load().Graphs(t.Context())
		require.NoError(t, err)
		require.ElementsMatch(t, []store.Graph{{Ledger: "another", Lifetime: foreign.caller.Graph.Lifetime}, {Ledger: w.caller.State.Ledger, Lifetime: w.caller.Graph.Lifetime}}, graphs)
	})
}
