package main

import (
	"bytes"
	"context"
	"io"
	"path"
	"path/filepath"
	"runtime/pprof"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

// BenchmarkEngine runs the engine alone on each shape. In a CPU profile, the
// tag "shape" tells its samples from those of building the tables.
func BenchmarkEngine(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) { optimizeShape(b, s, false) })
		b.Run(s.name+"-indexed", func(b *testing.B) { optimizeShape(b, s, true) })
	}
}

func optimizeShape(b *testing.B, s shape, indexed bool) {
	root, pristine := filepath.Join(b.TempDir(), "root"), filepath.Join(b.TempDir(), "pristine")
	_, err := s.build(b.Context(), root, indexed, false)
	require.NoError(b, err)
	require.NoError(b, linkTree(root, pristine))
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		require.NoError(b, linkTree(pristine, root))
		g, err := openGraph(b.Context(), root, measured)
		require.NoError(b, err)
		b.StartTimer()
		pprof.Do(b.Context(), pprof.Labels("shape", path.Base(b.Name())), func(ctx context.Context) {
			result, err := (&testkit.Graph{Graph: g}).NewRun().Run(ctx)
			require.NoError(b, err)
			require.NotEmpty(b, result.Commit)
		})
	}
}

// BenchmarkLoad loads two million lines into an empty table. Its samples have the tag "load".
func BenchmarkLoad(b *testing.B) {
	lines, err := io.ReadAll(people(0, group{1, 1, 2_000_000}, 0))
	require.NoError(b, err)
	for b.Loop() {
		b.StopTimer()
		g, err := shape{groups: []group{{1, 0, 0}}}.build(b.Context(), b.TempDir(), true, false)
		require.NoError(b, err)
		b.StartTimer()
		pprof.Do(b.Context(), pprof.Labels("load", "lines"), func(ctx context.Context) {
			require.NoError(b, load(ctx, g, io.NopCloser(bytes.NewReader(lines)), 0))
		})
	}
}
