package storagetest

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// SmallDisk returns a directory that is a file system of its own. It skips the test where none may be mounted.
func SmallDisk(t testing.TB, mebibytes int) string {
	t.Helper()
	dir := t.TempDir()
	size := fmt.Sprintf("size=%dm", mebibytes)
	output, err := exec.Command("mount", "-t", "tmpfs", "-o", size, "tmpfs", dir).CombinedOutput()
	if err != nil {
		t.Skipf("this test fills a small tmpfs, and cannot mount one here: %v: %s", err, output)
	}
	t.Cleanup(func() {
		output, err := exec.Command("umount", dir).CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	return dir
}

// FillDisk takes all the room that is left on a SmallDisk, as another program might.
func FillDisk(t testing.TB, dir string) {
	t.Helper()
	file, err := os.CreateTemp(dir, "filler")
	require.NoError(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.NoError(t, file.Close())
}
