package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// The reserve is given up piece by piece, so that a writer which is still filling the disk cannot take all of it.
const (
	reservePieces = 16
	pieceBytes    = 512 << 10
)

const fullDiskRemedy = "make room, for example with `graphkeep cleanup --target ROOT --keep 1 --confirm`"

type reserveKey struct{}

// WithReserve lets the objects created under ctx use the room that a local root holds back for a full disk.
// It is for work that frees room, such as a cleanup. A Put may always use that room.
func WithReserve(ctx context.Context) context.Context {
	return context.WithValue(ctx, reserveKey{}, true)
}

func mayUseReserve(ctx context.Context) bool { return ctx.Value(reserveKey{}) != nil }

// reserve is a directory of files that only hold room. Processes share it without a lock: the worst that a race
// does is to leave it a piece short until it is next filled.
type reserve struct {
	dir     string
	filling sync.Mutex
	// checked is set once this process has been over every piece. In a restored root they may be cut short or sparse.
	checked atomic.Bool
}

func (r *reserve) piece(i int) string { return filepath.Join(r.dir, strconv.Itoa(i)) }

// whole looks at piece 0 alone, which is the first to be given up and the last to be made.
func (r *reserve) whole() bool { return r.checked.Load() && exists(r.piece(0)) }

// fill makes the pieces that are missing. It fails only for lack of room: any other fault, such as pieces that
// belong to another user, is no reason to refuse a write.
func (r *reserve) fill() error {
	if r.whole() {
		return nil
	}
	r.filling.Lock()
	defer r.filling.Unlock()
	if r.whole() {
		return nil
	}
	for i := reservePieces - 1; i >= 0; i-- {
		err := makePiece(r.piece(i))
		if isFull(err) {
			return err
		}
	}
	r.checked.Store(true)
	return nil
}

// spend calls write, and again after giving up a piece for as long as it finds the disk full.
func (r *reserve) spend(write func() error) error {
	err := write()
	// Another writer may put a piece back before this one has used its room, so there are more tries than pieces.
	for tries := 0; tries < 4*reservePieces && isFull(err); tries++ {
		if !r.giveUpPiece() {
			break
		}
		err = write()
	}
	return err
}

func (r *reserve) giveUpPiece() bool {
	for i := range reservePieces {
		err := os.Remove(r.piece(i))
		if err == nil {
			return true
		}
	}
	return false
}

func makePiece(name string) error {
	return inDirectory(name, func() error {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return err
		}
		err = errors.Join(occupy(file), file.Close())
		if err != nil {
			_ = os.Remove(name) // or it would pass for a whole piece
		}
		return err
	})
}

// occupy makes a file take up a piece's room.
func occupy(file *os.File) error {
	err := allocate(file, pieceBytes)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	info, err := file.Stat()
	if err != nil || info.Size() == pieceBytes {
		return err
	}
	// A file system that compresses would find no room in zeros.
	_, err = io.CopyN(file, rand.Reader, pieceBytes)
	return err
}

// CheckRoom fails if the disk that holds dir is full or nearly so. Its error names dir, for an operator.
func CheckRoom(dir string) error {
	name := filepath.Join(dir, rand.Text()+".room")
	err := makePiece(name)
	_ = os.Remove(name) // already gone after a failure
	if isFull(err) {
		return fmt.Errorf("the disk is full at %s; %s: %w", dir, fullDiskRemedy, err)
	}
	return nil
}

// CheckRoomOf is CheckRoom for a root. One in an object store always has room.
func CheckRoomOf(store Store) error {
	if dir := store.Location(swapDir); !strings.Contains(dir, "://") {
		return CheckRoom(dir)
	}
	return nil
}

// warnIfFull does not refuse, because a server on a full disk still answers reads and runs cleanups.
func (l *Local) warnIfFull(ctx context.Context) {
	err := l.reserve.fill()
	if err == nil {
		err = CheckRoom(filepath.Join(l.dir, swapDir))
	}
	if err != nil {
		slog.WarnContext(ctx, "the root's disk is full, so writes will fail; "+fullDiskRemedy, "root", l.dir)
	}
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
