package native_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
	"github.com/graphkeep/graphkeep/internal/warehouse/warehousetest"
)

func TestAGraphIsAWarehouse(t *testing.T) {
	t.Parallel()
	warehousetest.Run(t, func(t *testing.T) warehousetest.Subject {
		g := testkit.NewGraph(t, "nodes: {A: {}, B: {}}")
		s := warehousetest.Subject{Warehouse: native.Warehouse(g.Graph), Keys: []string{"node:A", "node:B"}}
		s.Append = func(key string) {
			g.Load(0, fmt.Sprintf(`{"type":%q,"id":%q,"data":{}}`, strings.TrimPrefix(key, "node:"), storage.NewID()))
		}
		s.Recreate = func(key string) {
			_, err := g.Adopt().Commit(t.Context(), graph.About{}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
				stage := tables.NewStage()
				created, err := native.Create(ctx, g.Graph, stage, graph.Type{Key: key})
				require.NoError(t, err)
				update, err := created.Update(ctx, stage.Keys())
				return []graph.Update{update}, err
			})
			require.NoError(t, err)
		}
		for _, key := range slices.Repeat(s.Keys, 2) {
			s.Append(key)
		}
		return s
	})
}
