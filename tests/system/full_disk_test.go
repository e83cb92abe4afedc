package system

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestCleanupFreesAFullDisk(t *testing.T) {
	t.Parallel()
	disk := storagetest.SmallDisk(t, 24)
	root, sh := filepath.Join(disk, "root"), shell{t: t}
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema, testPolicy, "g"))
	sh.feed(testRows(0, 200)).run("load", "--target", root, "--batch-rows", "30", "-")
	sh.run("optimize", "--target", root)
	rows := testkit.SortedLines(sh.run("export", "--target", root))
	storagetest.FillDisk(t, disk)

	load := func() ran { return sh.feed(testRows(1000, 1)).try("load", "--target", root, "-") }
	require.Contains(t, load().stderr, "no space left on device")
	restart := sh.with(serverEnv()...).try("serve", "--root", root, "--bind", "127.0.0.1:0")
	require.Equal(t, exitFailed, restart.code)
	require.Contains(t, restart.stderr, "the disk is full")
	require.Contains(t, restart.stderr, "graphkeep cleanup")

	sh.run("cleanup", "--target", root, "--keep", "1", "--confirm")
	require.Equal(t, rows, testkit.SortedLines(sh.run("export", "--target", root)))
	after := load()
	require.Zero(t, after.code, after.stderr)
}

func TestAServerOnAFullDiskIsNotReadyAndStillCleansUp(t *testing.T) {
	t.Parallel()
	disk := storagetest.SmallDisk(t, 24)
	root, sh := filepath.Join(disk, "root"), shell{t: t}
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema, testPolicy, "g"))
	sh.feed(testRows(0, 200)).run("load", "--target", root, "--batch-rows", "30", "-")
	sh.run("optimize", "--target", root)
	server := serveRoot(t, root, nil, "--state-dir", t.TempDir())
	require.Equal(t, http.StatusOK, server.send("", http.MethodGet, "/readyz", "").status)
	storagetest.FillDisk(t, disk)

	answer := server.send("", http.MethodGet, "/readyz", "")
	require.Equal(t, http.StatusServiceUnavailable, answer.status)
	require.Contains(t, answer.body, "the disk is full")
	sh.as("janitor").run("cleanup", "--target", server.API, "--keep", "1", "--confirm")
	require.Equal(t, http.StatusOK, server.send("", http.MethodGet, "/readyz", "").status)
}
