package storage

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// allocate gives a file's first bytes their room on the disk, without writing them.
func allocate(file *os.File, size int64) error {
	// Some file systems refuse when they are full even if the file has its room already.
	var stat syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &stat) == nil && stat.Size >= size && stat.Blocks*512 >= size {
		return nil
	}
	for {
		err := syscall.Fallocate(int(file.Fd()), 0, 0, size)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "allocate", Path: file.Name(), Err: err}
		}
	}
}
