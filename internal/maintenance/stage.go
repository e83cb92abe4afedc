package maintenance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// stager carries out one table's plan.
type stager struct {
	*tablePlan
	stage  *tables.Stage
	staged stagedTable
	// written are the new fragments.
	written   []iceberg.DataFile
	fallbacks int
	log       *slog.Logger
}

func (o *Optimize) stage(ctx context.Context, cursor *Cursor, plan *tablePlan, result *tableResult) error {
	s := &stager{tablePlan: plan, stage: tables.NewRewriteStage(o.Graph), log: o.Log}
	s.staged = stagedTable{UUID: plan.table.UUID(), Sequence: plan.contents.Sequence, Examined: len(plan.unexamined) > 0}
	for _, bin := range plan.bins {
		if err := s.rewrite(ctx, bin); err != nil {
			return err
		}
	}
	result.Outcome.FragmentsAdded, result.Outcome.ArrowFallbacks = uint64(len(s.written)), uint64(s.fallbacks)
	for _, file := range plan.equality.Files {
		s.staged.Folded = append(s.staged.Folded, file.Path)
	}
	if err := s.foldDeletes(ctx); err != nil {
		return err
	}
	if _, err := s.derive(ctx, tables.KeyIndex, math.MaxInt64); err != nil {
		return err
	}

	// The artifact only speeds up reads, so the table goes on without it.
	written, err := s.derive(ctx, tables.Adjacency, o.Bounds.ArtifactBytes-cursor.ArtifactBytes)
	cursor.ArtifactBytes += written
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, tables.ErrTooLarge):
		result.Artifact = contract.ArtifactOutcome{
			Outcome: contract.ArtifactSkipped,
			Detail:  fault.Cut(fmt.Sprintf("%s would take the artifact past its limit of %d bytes", plan.table.Key, o.Bounds.ArtifactBytes)),
		}
	case err != nil:
		result.Artifact = contract.ArtifactOutcome{Outcome: contract.ArtifactFailed, Detail: explain(ctx, o.Log, plan.table.Key, err)}
	case written > 0:
		result.Artifact.Outcome = contract.ArtifactRefreshed
	}

	if len(plan.bins)+len(s.staged.Folded)+len(s.staged.Sidecars)+len(plan.unexamined) == 0 && plan.contents.ManifestWork() == "" {
		result.Outcome.Outcome = contract.TableUnchanged
		return nil
	}
	s.staged.Files, result.Staged = s.stage.Keys(), &s.staged
	return nil
}

func (s *stager) rewrite(ctx context.Context, bin []*tables.File) error {
	matched, err := s.equality.Match(ctx, bin)
	if err != nil {
		return err
	}
	s.deleted.Merge(matched)
	output := stagedOutput{Sorted: s.table.Sorts()}
	var live int64
	for _, fragment := range bin {
		source := stagedSource{Path: fragment.Path}
		if source.Dropped, err = packRows(s.deleted[fragment.Path]); err == nil {
			source.Matched, err = packRows(matched[fragment.Path])
		}
		if err != nil {
			return fmt.Errorf("encode dropped rows: %w", err)
		}
		output.Sources, live = append(output.Sources, source), live+s.live(fragment)
	}
	if live > 0 {
		output.File, err = s.write(ctx, bin, live)
	} else {
		// Nothing else would open these files, and the count of live rows rests on their entries.
		err = s.table.CheckRows(ctx, bin)
	}
	s.staged.Outputs = append(s.staged.Outputs, output)
	return err
}

func (s *stager) write(ctx context.Context, bin []*tables.File, live int64) (*tables.Packed, error) {
	rewritten, err := s.table.Rewrite(ctx, s.stage, bin, s.deleted)
	if err != nil {
		return nil, err
	}
	if rewritten.Fallbacks > 0 {
		s.fallbacks += rewritten.Fallbacks
		s.log.InfoContext(ctx, "data files were merged through Arrow, which is slower",
			"table", s.table.Key, "files", rewritten.Fallbacks, "reason", rewritten.Fallback.Error())
	}
	if err := checkRows(rewritten.File.Count(), live); err != nil {
		return nil, err
	}
	s.written = append(s.written, rewritten.File)
	packed, err := s.table.Pack(rewritten.File)
	return &packed, err
}

// checkRows compares the rows of a new file, or of the table as it will be
// published, with what the manifests and delete files say of the old.
func checkRows(written, live int64) error {
	if written != live {
		return fault.New(contract.CodeInternal, "the rewrite holds %d rows and its sources hold %d live rows, so it was not published", written, live)
	}
	return nil
}

// foldDeletes writes, for each partition whose delete files go, what they take
// from the fragments that stay.
func (s *stager) foldDeletes(ctx context.Context) error {
	residue := map[tables.Partition]tables.Positions{}
	for _, fragment := range s.kept {
		if positions := s.deleted[fragment.Path]; positions != nil {
			if residue[fragment.Partition] == nil {
				residue[fragment.Partition] = tables.Positions{}
			}
			residue[fragment.Partition][fragment.Path] = positions
		}
	}
	for _, folded := range byPartition(s.folded) {
		files, err := s.table.WriteDeletes(ctx, s.stage, folded[0], residue[folded[0].Partition])
		if err != nil {
			return err
		}
		for _, file := range files {
			packed, err := s.table.Pack(file)
			if err != nil {
				return err
			}
			s.staged.Residue = append(s.staged.Residue, packed)
		}
		for _, file := range folded {
			s.staged.Folded = append(s.staged.Folded, file.Path)
		}
	}
	return nil
}

// derive writes one kind of sidecar for each fragment that will lack it, up to
// limit bytes in all, and returns how many bytes it kept.
func (s *stager) derive(ctx context.Context, kind tables.SidecarKind, limit int64) (written int64, err error) {
	if !s.table.Keeps(kind) {
		return 0, nil
	}
	fragments := slices.Clone(s.written)
	for _, fragment := range s.lacking[kind] {
		fragments = append(fragments, fragment.Data)
	}
	for _, fragment := range fragments {
		if written >= limit {
			return written, tables.ErrTooLarge
		}
		sidecar, err := s.table.WriteSidecar(ctx, s.stage, kind, fragment, limit-written)
		if err != nil {
			return written, err
		}
		s.staged.Sidecars, written = append(s.staged.Sidecars, sidecar), written+sidecar.Bytes
	}
	return written, nil
}
