package tables

import (
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// allowedSkew is how far Iceberg lets a change be dated before the table's last one.
const allowedSkew = time.Minute

// Expire returns the table without some snapshots and their statistics files, and without some branches and tags.
// If the table's metadata does not allow that, the error is a refusal.
func (t *Table) Expire(ids []int64, refs ...string) (*Table, error) {
	if err := t.checkDefaults(); err != nil {
		return nil, err
	}
	builder, err := t.Builder()
	if err != nil {
		return nil, t.cannotExpire(err)
	}
	for _, name := range refs {
		err = errors.Join(err, builder.RemoveSnapshotRef(name))
	}
	err = errors.Join(err, builder.RemoveSnapshots(ids, false))
	if err != nil {
		return nil, t.cannotExpire(err)
	}
	next, err := t.successor(builder, nil)
	if err != nil {
		return nil, t.cannotExpire(err)
	}
	return next, err
}

func (t *Table) cannotExpire(cause error) error {
	changed := time.UnixMilli(t.Metadata.LastUpdatedMillis())
	if time.Until(changed) < allowedSkew {
		return fault.Because(fault.Invalid("the table's metadata would not be valid without its old snapshots"), cause)
	}
	return fault.Because(
		fault.Invalid("the table's last change is dated in the future, so no snapshot can expire before %s; "+
			"check its writer's clock", changed.UTC().Format(time.RFC3339)),
		cause)
}
