package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Key is where a root keeps its record.
const Key = "operations.json"

// Version 2 adds tallies, and options of a cleanup that the first release would ignore. Version 3 adds more slots,
// and the mark of the server's own ids. A record is written as the lowest version that can hold it.
var format = storage.Format[Record]{Name: "operation record", Version: 3}

func (r *Record) version() int {
	if len(r.Beside) > 0 || r.OwnMarkMS != nil {
		return 3
	}
	for _, entry := range r.Open() {
		request := entry.Request
		if entry.Tally != nil || request.Kind == contract.KindRewrite || request.Kind == contract.KindCleanup && (request.Tables != nil || request.RetainLast != nil) {
			return 2
		}
	}
	return 1
}

// ErrNotWritten is the cause of an Update that read the record and definitely did not change it.
var ErrNotWritten = errors.New("the record was not written")

// Keeper reads and swaps a root's record.
type Keeper struct {
	store  storage.Store
	ledger string
	// last spares decoding a record that has not changed.
	last atomic.Pointer[snapshot]
}

type snapshot struct {
	record  *Record
	version storage.Version
}

// NewKeeper returns the keeper of the record of the cluster with a ledger id.
func NewKeeper(store storage.Store, ledger string) *Keeper {
	return &Keeper{store: store, ledger: ledger}
}

// Read returns the current record, which the caller must not modify.
func (k *Keeper) Read(ctx context.Context) (*Record, error) {
	read, err := k.read(ctx)
	return read.record, err
}

// read returns the version of even a record that it refuses.
func (k *Keeper) read(ctx context.Context) (snapshot, error) {
	data, version, err := k.store.Get(ctx, Key)
	if last := k.last.Load(); err == nil && last != nil && last.version == version {
		return *last, nil
	}
	read := snapshot{version: version}
	if err == nil {
		read.record, err = format.Decode(data)
	}
	switch {
	case errors.Is(err, storage.ErrNewerFormat):
		return snapshot{}, err
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, storage.ErrDamaged), err == nil && !read.record.wellFormed():
		return snapshot{version: version}, fault.Because(
			fault.Conflict("%s the operation record is missing or damaged; run `graphkeep cluster repair` on the root", contract.PrefixRecordInvalid),
			UnusableError{err})
	case err != nil:
		return snapshot{}, fault.Because(fault.Unavailable("the operation record cannot be read"), err)
	case read.record.Ledger != k.ledger:
		return snapshot{version: version}, fault.Because(
			fault.Conflict("%s the operation record at this root belongs to another cluster; restore this cluster's, or run `graphkeep cluster repair`", contract.PrefixRecordForeign),
			UnusableError{})
	}
	k.last.Store(&read)
	return read, nil
}

// UnusableError is the cause of refusing a record that Repair may replace.
type UnusableError struct{ cause error }

// Error says what is wrong with the record.
func (e UnusableError) Error() string { return fmt.Sprint("unusable record: ", e.cause) }

func (r *Record) wellFormed() bool {
	return r.Ledger != "" && (r.Active != nil || len(r.Beside) == 0) && !slices.Contains(r.Entries(), nil) &&
		!slices.ContainsFunc(r.Open(), (*Entry).miscounted) &&
		!slices.ContainsFunc(r.Unresolved, func(e *Entry) bool { return e.Claim == nil })
}

// Update applies a transition to the current record until a swap lands or the
// transition changes nothing, and returns the record then. A write in doubt is
// settled by reading back: the transition is applied again, and finds its own
// effect. If the transition fails, Update returns the record that it failed on.
func (k *Keeper) Update(ctx context.Context, transition func(*Record) error) (*Record, error) {
	var doubt error
	var ended []*Entry
	for {
		read, err := k.read(ctx)
		if err != nil && doubt != nil {
			return nil, inDoubt(doubt)
		} else if err != nil {
			return nil, err
		}
		k.concluded(ctx, ended, read.record)
		next := read.record.Clone()
		if err := transition(next); err != nil || reflect.DeepEqual(next, read.record) {
			return read.record, err
		}
		k.archive(ctx, read.record, next)
		ended = endedBy(read.record, next)
		switch err := k.write(ctx, next, read.version); {
		case err == nil:
			k.concluded(ctx, ended, next)
			return next, nil
		case errors.Is(err, storage.ErrRefused):
			// Even a plain refusal may answer a proxy's repeat of a write that landed.
			doubt = err
		case errors.Is(err, storage.ErrUnknown):
			// A copy of this write may land yet, unless the record has moved.
			if now, readErr := k.read(ctx); readErr != nil || now.version == read.version {
				return nil, inDoubt(err)
			}
			doubt = err
		default:
			return nil, fault.Because(fault.Unavailable("the operation record cannot be written"), errors.Join(ErrNotWritten, err))
		}
	}
}

func inDoubt(cause error) error {
	return fault.Because(fault.Unknown("a write of the operation record got no definite answer; look the operation up"), cause)
}

func (k *Keeper) write(ctx context.Context, next *Record, from storage.Version) error {
	next.Counter++
	data, err := format.As(next.version()).Encode(next)
	if err != nil {
		return err
	}
	version, err := storage.Replace(ctx, k.store, Key, data, from)
	if err == nil {
		k.last.Store(&snapshot{next, version})
	}
	return err
}

// Create writes an empty record if the root has none.
func (k *Keeper) Create(ctx context.Context) error {
	if err := k.write(ctx, &Record{Ledger: k.ledger}, storage.Absent); err != nil && !errors.Is(err, storage.ErrRefused) {
		return fault.Internal(err, "the operation record cannot be created")
	}
	return nil
}

// Repair applies Record.Repair, to an empty record if the stored one is
// missing, damaged or another cluster's, and reports whether it was.
func (k *Keeper) Repair(ctx context.Context, now time.Time, published map[string]string) (repaired *Record, replaced bool, err error) {
	for {
		read, err := k.read(ctx)
		if _, unusable := errors.AsType[UnusableError](err); unusable {
			read.record, replaced = &Record{Ledger: k.ledger}, true
		} else if err != nil {
			return nil, false, err
		}
		repaired = read.record.Clone()
		repaired.Repair(now, published)
		k.archive(ctx, read.record, repaired)
		if err := k.write(ctx, repaired, read.version); !errors.Is(err, storage.ErrRefused) {
			return repaired, replaced, err
		}
	}
}
