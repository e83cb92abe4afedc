package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path"
	"runtime"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

const (
	maxListedFaults = 100
	// verifyLookers is how many files are looked for at once, when none is read.
	verifyLookers = 32

	remedyOptimize = "run `graphkeep optimize` with the table in --tables, which writes true metadata"
	remedyRetry    = "the check could not be made: mend the cause, and verify again"
)

// Verify checks the current snapshots of the head's tables. It writes nothing.
func Verify(ctx context.Context, g *graph.Graph, request contract.VerifyRequest, log *slog.Logger) (report contract.Verification, err error) {
	// A cached copy would hide damage.
	g = g.Afresh()
	err = g.View(ctx, func(ref graph.Ref, head *graph.Commit) error {
		entries, err := g.Entries(ctx, head)
		if request.Tables != nil {
			entries, err = Select(ctx, g, head, request.Tables)
		}
		if err != nil {
			return err
		}
		report = contract.Verification{Graph: g.Name, Commit: head.ID, Deep: request.Deep, Sound: true}
		report.Tables = make([]contract.TableVerification, len(entries))
		for i, entry := range entries {
			if report.Tables[i], err = verifyLatest(ctx, verifier{graph: g, deep: request.Deep, log: log}, ref, entry); err != nil {
				return err
			}
			report.Sound = report.Sound && len(report.Tables[i].Faults) == 0
		}
		return nil
	})
	return report, err
}

// verifyLatest reports faults only of a state that no cleanup can have taken files from. If one
// may have, it checks the table's newer state.
func verifyLatest(ctx context.Context, v verifier, ref graph.Ref, entry graph.Entry) (contract.TableVerification, error) {
	for {
		v.result = contract.TableVerification{TypeKey: entry.Key, Faults: []contract.TableFault{}}
		v.table(ctx, entry)
		if err := context.Cause(ctx); err != nil || len(v.result.Faults) == 0 {
			return v.result, err
		}
		now, head, err := v.graph.Head(ctx)
		if err != nil || now.Epoch == ref.Epoch {
			return v.result, err
		}
		newer, found, err := v.graph.Lookup(ctx, head, entry.Key)
		if err != nil || newer.Metadata == entry.Metadata {
			return v.result, err
		}
		if !found {
			return contract.TableVerification{TypeKey: entry.Key, Faults: []contract.TableFault{}}, nil
		}
		ref, entry = now, newer
	}
}

// verifier checks one table.
type verifier struct {
	graph  *graph.Graph
	deep   bool
	log    *slog.Logger
	result contract.TableVerification
}

func (v *verifier) table(ctx context.Context, entry graph.Entry) {
	t, err := tables.Open(ctx, v.graph, entry)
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
