package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
)

func TestARollbackMovesACatalogTablesMainBranch(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	rollBack := func(to string) error {
		_, err := dataset.Rollback{Actor: "test", Request: contract.RollbackRequest{To: to}}.Run(t.Context(), l.served.Graph)
		return err
	}
	created := l.create("events")
	empty := l.served.Log()[0].Commit
	first := fill(t, created, 1)
	one := l.served.Log()[0].Commit
	fill(t, first, 2, 3)
	fill(t, l.create("later"), 9)

	require.NoError(t, rollBack(empty))
	require.Empty(t, rowsOf(t, l.load("events")))
	require.NoError(t, rollBack(one))
	require.Equal(t, eventRows(1, 4), rowsOf(t, fill(t, l.load("events"), 4)))
	require.Equal(t, eventRows(9), rowsOf(t, l.load("later")))
	l.optimize("db:events", contract.TableOptimized)
	l.cleanUp()
	require.Equal(t, eventRows(1, 4), rowsOf(t, l.load("events")))
}
