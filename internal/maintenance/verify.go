package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path"
	"runtime"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

const (
	maxListedFaults = 100
	// verifyLookers is how many files are looked for at once, when none is read.
	verifyLookers = 32

	remedyOptimize = "run `graphkeep optimize` with the table in --tables, which writes true metadata"
	remedyRetry    = "the check could not be made: mend the cause, and verify again"
)

// Verify checks the current snapshots of the head's tables. It writes nothing.
func Verify(ctx context.Context, w warehouse.Warehouse, request contract.VerifyRequest, log *slog.Logger) (report contract.Verification, err error) {
	// A cached copy would hide damage.
	w = w.Uncached()
	err = warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		listed, err := w.List(ctx, pin, request.Tables)
		if err != nil {
			return err
		}
		report = contract.Verification{Graph: w.Name(), Commit: pin.Commit, Deep: request.Deep, Sound: true}
		report.Tables = make([]contract.TableVerification, len(listed))
		for i := range listed {
			v := verifier{warehouse: w, deep: request.Deep, log: log}
			if report.Tables[i], err = v.latest(ctx, pin, listed[i]); err != nil {
				return err
			}
			report.Sound = report.Sound && len(report.Tables[i].Faults) == 0
		}
		return nil
	})
	return report, err
}

// latest reports faults only of a state that no cleanup can have taken files from. If one
// may have, it checks the table's newer state.
func (v *verifier) latest(ctx context.Context, pin warehouse.Pin, listed warehouse.Listing) (_ contract.TableVerification, err error) {
	sound := contract.TableVerification{TypeKey: listed.TypeKey, Faults: []contract.TableFault{}}
	for {
		v.result = sound
		v.table(ctx, pin)
		if ctx.Err() != nil || len(v.result.Faults) == 0 || !v.warehouse.Reclaimed(ctx, pin) {
			return v.result, cmp.Or(context.Cause(ctx), v.halt)
		}
		if pin, err = v.warehouse.Pin(ctx); err != nil {
			return v.result, err
		}
		newer, err := v.warehouse.List(ctx, pin, []string{listed.TypeKey})
		if fault.Is(err, contract.CodeBadRequest) {
			return sound, nil // it was dropped
		}
		if err != nil || newer[0].MetadataLocation == listed.MetadataLocation {
			return v.result, err
		}
		listed = newer[0]
	}
}

// verifier checks one table.
type verifier struct {
	warehouse warehouse.Warehouse
	deep      bool
	log       *slog.Logger
	result    contract.TableVerification
	// halt is set if no table can be checked.
	halt error
}

func (v *verifier) table(ctx context.Context, pin warehouse.Pin) {
	t, err := v.warehouse.Load(ctx, pin, v.result.TypeKey)
	if warehouse.Halts(err) {
		v.halt = err
		return
	}
	if err != nil {
		v.fail(ctx, "", err)
		return
	}
	contents, err := t.Contents(ctx)
	if err != nil {
		v.fail(ctx, "", err)
		return
	}
	v.metadata(ctx, t)
	v.files(ctx, t, contents.Files())
}

func (v *verifier) metadata(ctx context.Context, t *tables.Table) {
	problems, err := t.MetadataFaults(ctx)
	if err != nil {
		v.fail(ctx, "", err)
	}
	for _, problem := range problems {
		v.add(contract.TableFault{Problem: problem, Remedy: remedyOptimize})
	}
}

func (v *verifier) files(ctx context.Context, t *tables.Table, files []*tables.File) {
	window := verifyLookers
	if v.deep {
		window = runtime.GOMAXPROCS(0) + 1
	}
	check := func(ctx context.Context, file *tables.File) (*tables.FileFault, error) {
		return t.VerifyFile(ctx, file, v.deep)
	}
	for found, err := range pipeline.Ahead(ctx, files, window, check) {
		file := files[v.result.Files]
		v.result.Files++
		switch name := path.Base(file.Path); {
		case ctx.Err() != nil:
			return
		case errors.Is(err, tables.ErrUnread):
			v.result.UnreadFiles++
		case err != nil:
			v.fail(ctx, name, err)
		case found != nil:
			v.add(contract.TableFault{File: name, Problem: found.Problem, Remedy: found.Remedy})
		}
	}
}

func (v *verifier) fail(ctx context.Context, file string, err error) {
	remedy := remedyRetry
	if errors.Is(err, storage.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		remedy = tables.RemedyRestore
	}
	v.add(contract.TableFault{File: file, Problem: explain(ctx, v.log, v.result.TypeKey, err), Remedy: remedy})
}

func (v *verifier) add(found contract.TableFault) {
	if len(v.result.Faults) == maxListedFaults {
		v.result.MoreFaults++
		return
	}
	found.File, found.Problem = fault.Cut(found.File), fault.Cut(found.Problem)
	v.result.Faults = append(v.result.Faults, found)
}
