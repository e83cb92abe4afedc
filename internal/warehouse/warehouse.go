// Package warehouse is what a run needs of the place that its tables live in.
package warehouse

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Warehouse is a set of tables with a way to commit to them. It is safe for concurrent use.
type Warehouse interface {
	Name() string
	// Atomic says that the tables have one state, and that a publication is one commit of any number of them.
	// Otherwise a Pin holds nothing, and a publication takes one change.
	Atomic() bool
	Rules() rules.Set
	// Pin fixes the current state, for a run to read in any process.
	Pin(ctx context.Context) (Pin, error)
	// List returns the tables that a request selects, as tablekey.Source.Choose does.
	List(ctx context.Context, pin Pin, asked []string) ([]Listing, error)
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
	Decide(ctx context.Context, nonce string, claim record.Claim) (record.Verdict, error)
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
	// Named says that the request gave the table's name. Uncounted says that nothing else is known of it.
	Named, Uncounted bool
	// MustLoad marks a table that needs work whatever the rules, and MayHaveWork one about which only its files can tell.
	MustLoad, MayHaveWork bool
	// HasForeignDeletes says that the counts of rows are only estimates.
	HasForeignDeletes bool
	// PairBytes is the least size that two data files of one partition are both within, and 0 if no partition has two.
	PairBytes int64
	// TargetBytes is the table's own target file size, if it has one.
	TargetBytes int64
}

// Uncounted returns the listings of tables of which only the keys are known.
func Uncounted(chosen []tablekey.Choice) []Listing {
	listings := make([]Listing, len(chosen))
	for i, choice := range chosen {
		listings[i] = Listing{Named: choice.Named, MayHaveWork: true, Uncounted: true}
		listings[i].TypeKey = choice.Key
	}
	return listings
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
	// Verdict is that of the last claim, and record.Lost if there was none. It is set only if the warehouse is not Atomic.
	Verdict record.Verdict
	// Needed holds the keys of the new files that a commit reaches, or may. Written holds those that any try wrote.
	Needed, Written []string
}

// The refusals of a change that a warehouse itself makes.
const (
	Replaced  tables.Conflict = "the table was dropped or replaced during the run"
	Reclaimed tables.Conflict = "a cleanup removed a file that the run needed"
)

// halt is an error that every other table would meet too.
type halt struct{ error }

func (h halt) Unwrap() error { return h.error }

// Halt marks an error as one that stops a run, and is no outcome of one table. It returns nil for nil.
func Halt(err error) error {
	if err == nil {
		return nil
	}
	return halt{err}
}

// Halts reports whether Halt marked an error.
func Halts(err error) bool { return errors.As(err, new(halt)) }

// View calls read on the current state. A reader holds nothing against cleanup, so if one took a
// file from under it, read is called again on the new state.
func View(ctx context.Context, w Warehouse, read func(Pin) error) error {
	for {
		pin, err := w.Pin(ctx)
		if err != nil {
			return err
		}
		err = read(pin)
		if !Lost(ctx, w, pin, err) {
			return err
		}
	}
}

// Lost reports whether an error may mean that a cleanup took a file since a pin.
func Lost(ctx context.Context, w Warehouse, pin Pin, err error) bool {
	return errors.Is(err, fs.ErrNotExist) && w.Reclaimed(ctx, pin)
}

// Runs is the part of Staging that holds the journals of runs.
const Runs = "runs/"

// RunPrefix is the part of Staging that holds the journal of the run with a nonce.
func RunPrefix(nonce string) string { return Runs + nonce + "/" }
