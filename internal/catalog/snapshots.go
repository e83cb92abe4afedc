package catalog

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// maxAhead is how far a client's clock may run ahead of ours. Iceberg's libraries refuse a change dated more
// than a minute before the last one, so a later date would lock out every writer whose clock is right.
const maxAhead = time.Minute

func checkDate(what string, timestampMS int64) error {
	ahead := time.Until(time.UnixMilli(timestampMS))
	if ahead <= maxAhead {
		return nil
	}
	return fault.Invalid("%s is dated %s ahead of the server's clock, and more than a minute would block "+
		"other writers; correct the clock of the writer or of the server", what, ahead.Round(time.Second))
}

// checkSnapshots refuses the snapshots of a change that are dated ahead, or that took numbers which another commit
// has used since. A commit on another branch takes such numbers without failing any requirement.
func checkSnapshots(base *native.Table, change Change) error {
	// A snapshot without a parent, as from CREATE OR REPLACE, starts a history whose
	// files are never compared with earlier ones. So its sequence numbers may be used ones.
	unrelated := map[int64]bool{}
	for _, u := range change.Updates {
		if u.Action != table.UpdateAddSnapshot {
			continue
		}
		snapshot := u.Snapshot
		if err := checkDate("snapshot "+strconv.FormatInt(snapshot.ID, 10), snapshot.TimestampMS); err != nil {
			return err
		}
		if base == nil || base.Metadata.Version() == 1 {
			continue
		}
		unrelated[snapshot.ID] = snapshot.Parent == nil || unrelated[*snapshot.Parent]
		if !unrelated[snapshot.ID] && snapshot.Sequence <= base.Metadata.LastSequenceNumber() {
			return overtaken(change.Identifier, "sequence number %d is taken", snapshot.Sequence)
		}
		if snapshot.FirstRowID != nil && *snapshot.FirstRowID < base.Metadata.NextRowID() {
			return overtaken(change.Identifier, "row id %d is taken", *snapshot.FirstRowID)
		}
	}
	return nil
}

// keepSequence returns metadata whose last sequence number is no lower than base's or any snapshot's.
// The library takes that of the snapshot added last, and has no way to set another.
func keepSequence(base *native.Table, metadata table.Metadata) (table.Metadata, error) {
	var highest int64
	if base != nil {
		highest = base.Metadata.LastSequenceNumber()
	}
	for _, snapshot := range metadata.Snapshots() {
		highest = max(highest, snapshot.SequenceNumber)
	}
	if metadata.Version() == 1 || metadata.LastSequenceNumber() >= highest {
		return metadata, nil
	}
	data, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	return parseEdited(data, func(fields metadataFields) {
		fields["last-sequence-number"] = strconv.AppendInt(nil, highest, 10)
	})
}
