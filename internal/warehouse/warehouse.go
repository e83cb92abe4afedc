// Package warehouse is what a run needs of the place that its tables live in.
package warehouse

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Warehouse is a set of tables with a way to commit to them. It is safe for concurrent use.
type Warehouse interface {
	Name() string
	// Pin fixes the current state, for a run to read in any process.
	Pin(ctx context.Context) (Pin, error)
	// List returns the tables with the given keys in that order or, for nil, all in key order.
	// It refuses a list that is empty, repeats a key or has an unknown one.
	List(ctx context.Context, pin Pin, keys []string) ([]Listing, error)
	Load(ctx context.Context, pin Pin, key string) (*tables.Table, error)
	// Reclaimed reports whether a cleanup may have deleted files since a pin.
	Reclaimed(ctx context.Context, pin Pin) bool
	// Uncached returns a handle that remembers nothing read before, for work that must notice damage.
	Uncached() Warehouse

	// Staging holds the files that tables stage, by their keys, and the journals of runs.
	Staging() storage.Store
	// Publish commits the changes that still fit. With none, it commits nothing.
	Publish(ctx context.Context, publication Publication) (Published, error)
	// Decide ends the doubt about a claim of the run with a nonce: afterwards it has landed or never will.
	Decide(ctx context.Context, nonce string, claim record.Claim) (landed bool, err error)
}

// Pin is a state of a warehouse. Its JSON is in workflow histories.
type Pin struct {
	Commit string `json:"commit"`
	// Epoch counts the cleanups that had deleted files by then.
	Epoch uint64 `json:"epoch"`
}

// Listing is what is known of a table without loading it. NeedsOptimize is not set.
type Listing struct {
	contract.TableStatus
	// MustLoad marks a table that needs work whatever the rules, and MayHaveWork one about which only its files can tell.
	MustLoad, MayHaveWork bool
	// HasForeignDeletes says that the counts of rows are only estimates.
	HasForeignDeletes bool
	// PairBytes is the least size that two data files of one partition are both within, and 0 if no partition has two.
	PairBytes int64
	// TargetBytes is the table's own target file size, if it has one.
	TargetBytes int64
}

// About says who makes a commit and why. Nonce is unique to the run.
type About struct{ Actor, Kind, OperationID, Nonce string }

// Publication is a run's staged work.
type Publication struct {
	// Pin is what the run read, before it staged anything.
	Pin     Pin
	About   About
	Changes []Change
	// Hold bounds each wait of other writers.
	Hold   time.Duration
	Ledger record.Ledger
	// Result is the run's so far. Outcome gives its outcome if all changes land but the refused ones, by key.
	Result  record.Result
	Outcome func(ctx context.Context, refused map[string]error) contract.Outcome
}

// Change is the staged work on one table.
type Change struct {
	Key, UUID string
	// Files are the keys of the staged files, which are durable.
	Files []string
	// Rebase returns the table that the work makes of its current state, and which of Files that needs.
	// It is called again whenever another commit changes the table first. Its error refuses this change
	// alone, unless it is tables.ErrUnwritable.
	Rebase func(ctx context.Context, current *tables.Table, stage *tables.Stage) (*tables.Table, []string, error)
}

// Published is how a publication ended.
type Published struct {
	record.Result
	// Needed holds the keys of the new files that the commit reaches. Written also has those of earlier tries.
	Needed, Written []string
}

// The refusals of a change that a warehouse itself makes.
const (
	Replaced  tables.Conflict = "the table was dropped or replaced during the run"
	Reclaimed tables.Conflict = "a cleanup removed a file that the run needed"
)

// View calls read on the current state. A reader holds nothing against cleanup, so if one took a
// file from under it, read is called again on the new state.
func View(ctx context.Context, w Warehouse, read func(Pin) error) error {
	for {
		pin, err := w.Pin(ctx)
		if err != nil {
			return err
		}
		err = read(pin)
		if !errors.Is(err, fs.ErrNotExist) || !w.Reclaimed(ctx, pin) {
			return err
		}
	}
}

// RunPrefix is the part of Staging that holds the journal of the run with a nonce.
func RunPrefix(nonce string) string { return "runs/" + nonce + "/" }
