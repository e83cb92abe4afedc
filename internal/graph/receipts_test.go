package graph

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/storage"
)

func TestAReceiptLastsOneToTwoLives(t *testing.T) {
	root, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	g, start := Open(root, cache.New(1<<20), "g", "life"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const step, count = ReceiptLife / 100, 350
	commit := &Commit{}
	for i := range count {
		now := start.Add(time.Duration(i) * step)
		commit = &Commit{ID: fmt.Sprint("commit ", i), CreatedAt: now, Receipts: unexpired(commit.Receipts, now)}
		w := catalogWriter{g, map[string]*page{}}
		require.NoError(t, w.update(t.Context(), commit, []Update{Receipt{Digest: "d"}.Issue(fmt.Sprint(i))}))
		for key, p := range w.pages {
			require.NoError(t, WriteObject(t.Context(), g, pageFormat, key, p))
		}
		require.LessOrEqual(t, len(commit.Receipts), 2)
		for _, age := range []int{0, min(i, 100), 202} {
			receipt, err := g.Receipt(t.Context(), commit, fmt.Sprint(i-age))
			require.NoError(t, err)
			if age > 200 {
				require.Nil(t, receipt)
			} else {
				require.Equal(t, &Receipt{Digest: "d", Commit: fmt.Sprint("commit ", i-age)}, receipt)
			}
		}
	}
	require.Equal(t, 2, commit.format().Version)
	commit.Receipts = unexpired(commit.Receipts, commit.CreatedAt.Add(ReceiptLife+1))
	require.Equal(t, 1, commit.format().Version)
}
