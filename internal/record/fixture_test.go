package record

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Each directory of testdata holds a record with its history, as a release left them. Never write one again.
var writeFixture = flag.String("write-fixture", "", "add a record and its history to testdata under this `name`")

// fixtureID is the nth id of a caller or, with a tag, of the server.
func fixtureID(n int, tag string) string {
	id := idAt(time.Duration(n) * time.Millisecond)
	return id[:timeChars] + tag + id[timeChars+len(tag):]
}

var (
	fixtureOutcome = contract.Outcome{Kind: contract.KindOptimize, Tables: []contract.TableOutcome{
		{TypeKey: "db:a", Outcome: contract.TableFailed, Detail: "damaged"},
	}}
	fixtureRunning = []Run{{fixtureID(100, ""), "db:b"}, {fixtureID(101, ""), "db:c"}}
)

func keeperAt(t *testing.T, dir string) *Keeper {
	store, err := storage.NewLocal(dir)
	require.NoError(t, err)
	return NewKeeper(store, "l")
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture")
	}
	root := t.TempDir()
	keeper := keeperAt(t, root)
	require.NoError(t, keeper.Create(t.Context()))
	admitOn := func(r *Record, run Run) error {
		request := contract.OperationRequest{Kind: contract.KindOptimize, Tables: []string{run.RunID}}
		_, err := r.Admit(Submission{run.OperationID, "g", "life", "actor", request, Terms{Slots: 2}}, run.RunID, "n", now)
		return err
	}
	for n := range 2 * (MaxTerminal + 1) {
		run := Run{fixtureID(n, []string{"", ownTag}[n%2]), "db:a"}
		_, err := keeper.Update(t.Context(), func(r *Record) error {
			return errors.Join(admitOn(r, run), r.Finish(run, Result{Outcome: fixtureOutcome}))
		})
		require.NoError(t, err)
	}
	_, err := keeper.Update(t.Context(), func(r *Record) error {
		return errors.Join(admitOn(r, fixtureRunning[0]), admitOn(r, fixtureRunning[1]))
	})
	require.NoError(t, err)

	dir := filepath.Join("testdata", *writeFixture)
	require.NoDirExists(t, dir)
	require.NoError(t, os.CopyFS(filepath.Join(dir, historyPrefix), os.DirFS(filepath.Join(root, historyPrefix))))
	data, err := os.ReadFile(filepath.Join(root, Key))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, Key), data, 0o600))
}

func TestStoredRecordsOpenWhole(t *testing.T) {
	dirs, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		root := t.TempDir()
		require.NoError(t, os.CopyFS(root, os.DirFS(dir)))
		keeper := keeperAt(t, root)
		r, err := keeper.Read(t.Context())
		require.NoError(t, err)
		require.True(t, r.Holds(fixtureRunning[0]) && r.Holds(fixtureRunning[1]))
		require.Equal(t, []Trouble{{"g", "life", contract.KindOptimize, "db:a", contract.TableFailed}}, r.Troubles)
		for _, evicted := range []string{fixtureID(0, ""), fixtureID(1, ownTag)} {
			require.ErrorContains(t, r.Admissible(Submission{OperationID: evicted}, now), contract.PrefixIDExpired)
		}

		all, err := keeper.History(t.Context(), r, "g", now)
		require.NoError(t, err)
		require.Len(t, all, 2*(MaxTerminal+1))
		for _, ended := range all {
			op, err := keeper.ReadEnded(t.Context(), ended)
			require.NoError(t, err)
			require.Equal(t, fixtureOutcome, op.Outcome)
		}
	}
}
