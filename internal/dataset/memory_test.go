package dataset_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// soonOver is for work that must wait: it ends that wait.
func soonOver(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestAStalledExportHoldsUpOnlyOtherExports(t *testing.T) {
	testkit.SetBudget(t, 64<<20)
	g := testkit.NewGraph(t, loadSchema)
	g.Load(0, item("1", 1))
	client, out := io.Pipe()
	ended := make(chan error)
	go func() { ended <- dataset.Export(t.Context(), g.Graph, contract.ExportRequest{}, out) }()
	_, err := client.Read(make([]byte, 1))
	require.NoError(t, err)

	err = dataset.Export(soonOver(t), g.Graph, contract.ExportRequest{}, io.Discard)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	g.Load(0, item("2", 2))
	g.Optimize()

	require.NoError(t, client.Close())
	require.ErrorIs(t, <-ended, io.ErrClosedPipe)
	require.Len(t, g.Export(""), 2)
}

func TestALongLineIsNotReadUntilThereIsRoom(t *testing.T) {
	testkit.SetBudget(t, 64<<20)
	g := testkit.NewGraph(t, loadSchema)
	line := all("1", map[string]string{"s": `"` + strings.Repeat("x", 6<<20) + `"`})
	for _, pool := range []budget.Pool{budget.Loads, budget.LongLines} {
		_, release, err := pool.Take(t.Context(), budget.Bytes())
		require.NoError(t, err)
		input := strings.NewReader(line)
		_, err = dataset.Load{LoadQuery: contract.LoadQuery{Mode: contract.LoadMerge}}.Run(soonOver(t), g.Graph, func(yield func(dataset.Input, error) bool) {
			yield(dataset.Input{Reader: input}, nil)
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Greater(t, input.Len(), 3<<20)
		g.Load(0, item("small loads do not wait", 1))
		release()
	}
	g.Load(0, line)
	require.Contains(t, g.Export(""), line)
}
