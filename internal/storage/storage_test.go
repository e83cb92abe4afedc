package storage_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func local(t *testing.T) storage.Store {
	store, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	return store
}

func TestLocalConforms(t *testing.T) { storagetest.Conform(t, local) }

func TestSubConforms(t *testing.T) {
	storagetest.Conform(t, func(t *testing.T) storage.Store { return storage.Sub(local(t), "graphs/x/") })
}

func TestLocalPutsAreSafeBetweenProcesses(t *testing.T) {
	const processes, each, variable = 4, 25, "STORAGE_TEST_INCREMENT_IN"
	if dir := os.Getenv(variable); dir != "" {
		store, err := storage.NewLocal(dir)
		require.NoError(t, err)
		for range each {
			require.NoError(t, storagetest.Increment(t.Context(), store, "counter"))
		}
		return
	}
	store := local(t)
	var children []*exec.Cmd
	for range processes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+store.Location(""))
		require.NoError(t, child.Start())
		children = append(children, child)
	}
	for _, child := range children {
		require.NoError(t, child.Wait())
	}
	data, _, err := store.Get(t.Context(), "counter")
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(processes*each), string(data))
}

func TestLocalRefusesKeysThatLeaveTheRoot(t *testing.T) {
	store := storage.Sub(local(t), "graphs/x/")
	for _, key := range []string{"../y/file", "a/../../y", "/etc/passwd", "a//b"} {
		require.ErrorIs(t, storage.Write(t.Context(), store, key, nil), os.ErrInvalid, key)
		require.ErrorIs(t, store.Delete(t.Context(), []string{key}), os.ErrInvalid, key)
	}
}

func TestLocalListsNoLink(t *testing.T) {
	store := local(t)
	require.NoError(t, os.Symlink(t.TempDir(), store.Location("tables")))
	require.NoError(t, storage.Write(t.Context(), store, "tables/a/file", nil))
	require.NoError(t, storage.DeleteAll(t.Context(), store, ""))
	require.FileExists(t, store.Location("tables/a/file"))
}

func TestReplaceSaysWhatIsKnown(t *testing.T) {
	broken := errors.New("broken")
	lost := func(do func() error) error { return errors.Join(storage.ErrUnknown, do()) }
	dropped := func(func() error) error { return storage.ErrUnknown }
	fails := func(func() error) error { return broken }
	passes := func(do func() error) error { return do() }
	onlyOnce := func() func(func() error) error {
		next := passes
		return func(do func() error) error {
			defer func() { next = fails }()
			return next(do)
		}
	}
	for name, c := range map[string]struct {
		first, later             func(func() error) error
		stored, refused, unknown bool
	}{
		"dropped once":            {dropped, passes, true, false, false},
		"landed, answer lost":     {lost, passes, true, false, false},
		"landed, no read back":    {lost, onlyOnce(), true, true, true},
		"dropped, then failing":   {dropped, fails, false, false, true},
		"a definite failure only": {fails, passes, false, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			store, next := storagetest.NewFaulty(local(t)), c.first
			store.Intercept(func(_ context.Context, _ storagetest.Call, do func() error) error {
				defer func() { next = c.later }()
				return next(do)
			})
			_, err := storage.Replace(t.Context(), store, "x", []byte("1"), storage.Absent)
			require.Equal(t, c.refused, errors.Is(err, storage.ErrRefused))
			require.Equal(t, c.unknown, errors.Is(err, storage.ErrUnknown))
			require.Equal(t, c.stored, len(storagetest.Keys(t, store.Store, "")) == 1)
		})
	}
}

func TestFormatRefusesANewerVersionWhateverItsBody(t *testing.T) {
	type old struct{ N int }
	type later struct{ N []string }
	data, err := storage.Format[later]{Name: "thing", Version: 2}.Encode(&later{[]string{"x"}})
	require.NoError(t, err)
	format := storage.Format[old]{Name: "thing", Version: 1}
	_, err = format.Decode(data)
	require.ErrorIs(t, err, storage.ErrNewerFormat)
	require.ErrorContains(t, err, "upgrade graphkeep")

	for _, damaged := range []string{"", "{}", "null", `{"format":"other","version":1,"body":{}}`, `{"format":"thing","version":1}`} {
		_, err = format.Decode([]byte(damaged))
		require.ErrorIs(t, err, storage.ErrDamaged, damaged)
	}
}
