package tables

import (
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// ChangeTo returns the change that gives the table the files of an earlier state, under their old sequence numbers.
func (c *Contents) ChangeTo(earlier *Contents) Change {
	change := Change{Operation: table.OpOverwrite, Remove: map[string]bool{}, Set: iceberg.Properties{}}
	now, then := ByPath(c.Files()), ByPath(earlier.Files())
	for _, file := range c.Files() {
		if then[file.ID()] == nil {
			change.Remove[file.ID()] = true
		}
	}
	for _, file := range earlier.Files() {
		if now[file.ID()] == nil {
			change.Add = append(change.Add, Addition{file.Data, &file.Sequence})
		}
	}
	return change
}

// WithMainAt returns the table with its main branch at one of its snapshots or, for nil, at none.
func (t *Table) WithMainAt(snapshot *table.Snapshot) (*Table, error) {
	if err := t.checkDefaults(); err != nil {
		return nil, err
	}
	builder, err := t.Builder()
	if err != nil {
		return nil, err
	}
	switch {
	case snapshot == nil:
		err = builder.RemoveSnapshotRef(table.MainBranch)
	case t.Metadata.SnapshotByID(snapshot.SnapshotID) == nil:
		return nil, fault.Conflict("table %q no longer has snapshot %d, which has expired", t.Key, snapshot.SnapshotID)
	default:
		main := t.Metadata.Ref()
		err = table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef,
			orUnset(main.MaxRefAgeMs), orUnset(main.MaxSnapshotAgeMs), orUnset(main.MinSnapshotsToKeep)).Apply(builder)
	}
	if err != nil {
		return nil, fmt.Errorf("move the main branch of %s: %w", t.Key, err)
	}
	return t.successor(builder, nil)
}

// orUnset spells a missing limit of a branch as iceberg-go does.
func orUnset[T int | int64](limit *T) T {
	if limit == nil {
		return -1
	}
	return *limit
}
