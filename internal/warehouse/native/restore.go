package native

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Restore stages the table with the rows of an earlier state or, for nil, with none. It returns nil if nothing differs.
// The metadata moves on and is not put back: a write or a run that is under way relies on column ids and sequence
// numbers never being used again.
func (t *Table) Restore(ctx context.Context, stage *tables.Stage, earlier *Table) (*Table, error) {
	if t.Type == nil {
		return t.restoreMain(ctx, stage, earlier)
	}
	now, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	then, properties := &tables.Contents{}, iceberg.Properties{}
	if earlier != nil {
		if then, err = earlier.Contents(ctx); err != nil {
			return nil, err
		}
		properties = earlier.Properties()
	}
	change := now.ChangeTo(then)
	if len(change.Add)+len(change.Remove) == 0 {
		return nil, nil
	}
	var sidecars []index.Sidecar
	for _, added := range change.Add {
		sidecars = append(sidecars, index.SidecarsOf(t.Table, properties, added.Data.FilePath())...)
	}
	index.Record(t.Table, &change, sidecars)
	change.Unset = append(change.Unset, OpeningsProperty)
	if openings := properties[OpeningsProperty]; openings != "" {
		change.Set[OpeningsProperty] = openings
	}
	next, err := t.Table.Apply(ctx, stage, change)
	if err != nil {
		return nil, err
	}
	return t.Succeed(ctx, stage, next)
}

// restoreMain rolls a catalog table back as an Iceberg client would.
func (t *Table) restoreMain(ctx context.Context, stage *tables.Stage, earlier *Table) (*Table, error) {
	var then *table.Snapshot
	if earlier != nil {
		then = earlier.Metadata.CurrentSnapshot()
	}
	now := t.Metadata.CurrentSnapshot()
	if now == nil && then == nil || now != nil && then != nil && now.SnapshotID == then.SnapshotID {
		return nil, nil
	}
	next, err := t.WithMainAt(then)
	if err != nil {
		return nil, err
	}
	if err := t.ArchiveOldMetadata(ctx, next.Metadata); err != nil {
		return nil, err
	}
	return t.Succeed(ctx, stage, next)
}
