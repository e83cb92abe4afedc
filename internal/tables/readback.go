package tables

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// encodedManifest is a new manifest as it was meant, and as it was encoded.
type encodedManifest struct {
	meant manifestfile.Manifest
	file  []byte
}

// readBack decodes a new snapshot's list and manifests, and fails unless they say what was meant.
func (w *snapshotWriter) readBack(list []byte, manifests []manifest) error {
	return w.withheld(w.compareList(list, manifests))
}

// checkFiles fails unless a new snapshot has the files of the last, with the change made and no other.
func (w *snapshotWriter) checkFiles(change Change, before, after *Contents) error {
	var want, got tally
	for _, file := range before.Files() {
		if !change.Remove[file.ID()] {
			want.add(file.Data)
		}
	}
	for _, added := range change.Add {
		want.add(added.Data)
	}
	for _, file := range after.Files() {
		got.add(file.Data)
	}
	if got != want {
		return w.withheld(fmt.Errorf("its files add up to %+v, not %+v", got, want))
	}
	return w.withheld(after.checkVectors())
}

// withheld gives a failed check its public words.
func (w *snapshotWriter) withheld(err error) error {
	if err == nil {
		return nil
	}
	const format = "the new snapshot of table %q does not read back as it was meant, so it was not published"
	// The cause is flattened: nothing that is stored is damaged.
	return fault.Because(fault.New(contract.CodeInternal, format, w.table.Key), errors.New(err.Error()))
}

func (w *snapshotWriter) compareList(list []byte, manifests []manifest) (err error) {
	defer guard(&err)
	listed, err := manifestfile.ReadList(list)
	if err != nil {
		return err
	}
	if len(listed) != len(manifests) {
		return fmt.Errorf("the list has %s of %d", plural.Count(len(listed), "manifest"), len(manifests))
	}
	for i, m := range manifests {
		if !sameListing(listed[i], m.ManifestFile) || !keepsID(m.FirstRowID(), listed[i].FirstRowID()) {
			return fmt.Errorf("the list's entry for %s differs", m.FilePath())
		}
		encoded, isNew := w.encoded[m.FilePath()]
		if !isNew {
			continue
		}
		if err := encoded.compare(listed[i]); err != nil {
			return fmt.Errorf("%s: %w", m.FilePath(), err)
		}
	}
	return nil
}

func sameListing(a, b iceberg.ManifestFile) bool {
	numbers := func(m iceberg.ManifestFile) [12]int64 {
		return [...]int64{
			m.Length(), int64(m.PartitionSpecID()), int64(m.ManifestContent()), m.SnapshotID(),
			m.SequenceNum(), m.MinSequenceNum(), m.AddedRows(), m.ExistingRows(), m.DeletedRows(),
			int64(m.AddedDataFiles()), int64(m.ExistingDataFiles()), int64(m.DeletedDataFiles()),
		}
	}
	sameBound := func(a, b *[]byte) bool { return a == b || a != nil && b != nil && bytes.Equal(*a, *b) }
	sameSummary := func(a, b iceberg.FieldSummary) bool {
		return a.ContainsNull == b.ContainsNull && reflect.DeepEqual(a.ContainsNaN, b.ContainsNaN) &&
			sameBound(a.LowerBound, b.LowerBound) && sameBound(a.UpperBound, b.UpperBound)
	}
	return a.FilePath() == b.FilePath() && numbers(a) == numbers(b) &&
		slices.EqualFunc(a.Partitions(), b.Partitions(), sameSummary)
}

func (e encodedManifest) compare(listed iceberg.ManifestFile) error {
	decoded, err := manifestfile.Read(listed, e.file)
	switch {
	case err != nil:
		return err
	case decoded.Unportable:
		return errors.New("some engines cannot read its schema")
	case len(decoded.Entries) != len(e.meant.Entries):
		return fmt.Errorf("it has %s of %d", plural.Count(len(decoded.Entries), "entry"), len(e.meant.Entries))
	}
	partitions := make([]map[int]any, len(decoded.Entries))
	for i, got := range decoded.Entries {
		want := e.meant.Entries[i]
		partitions[i] = got.Data.Partition()
		switch {
		case got.Status != want.Status || got.Sequence != want.Sequence || got.FileSequence != want.FileSequence,
			got.Status != iceberg.EntryStatusDELETED && got.SnapshotID != want.SnapshotID,
			got.Status != iceberg.EntryStatusDELETED && got.Sequence < listed.MinSequenceNum():
			return fmt.Errorf("the status, snapshot or sequence numbers of %s differ", want.Data.FilePath())
		case partitionKey(partitions[i]) != partitionKey(want.Data.Partition()):
			return fmt.Errorf("the partition of %s differs", want.Data.FilePath())
		case !sameFile(got.Data, want.Data), !keepsID(want.Data.FirstRowID(), got.Data.FirstRowID()):
			return fmt.Errorf("the description of %s differs", want.Data.FilePath())
		}
	}
	if name, found := e.meant.Partitioning.Misleading(listed.Partitions(), partitions); found {
		return fmt.Errorf("the summary of partition field %q does not hold its values", name)
	}
	return nil
}

// keepsID reports whether a first row id is as it was, if there was one.
func keepsID(before, after *int64) bool { return before == nil || after != nil && *after == *before }

func sameFile(a, b iceberg.DataFile) bool {
	sameVector := a.ContentOffset() == nil && b.ContentOffset() == nil ||
		orZero(a.ReferencedDataFile()) == orZero(b.ReferencedDataFile()) &&
			orZero(a.ContentOffset()) == orZero(b.ContentOffset()) && ownBytes(a) == ownBytes(b)
	return sameVector &&
		a.FilePath() == b.FilePath() && a.ContentType() == b.ContentType() && a.FileFormat() == b.FileFormat() &&
		a.SpecID() == b.SpecID() && a.Count() == b.Count() && a.FileSizeBytes() == b.FileSizeBytes() &&
		slices.Equal(a.EqualityFieldIDs(), b.EqualityFieldIDs()) && slices.Equal(a.SplitOffsets(), b.SplitOffsets()) &&
		maps.Equal(a.ValueCounts(), b.ValueCounts()) && maps.Equal(a.NullValueCounts(), b.NullValueCounts()) &&
		maps.Equal(a.NaNValueCounts(), b.NaNValueCounts()) &&
		maps.EqualFunc(a.LowerBoundValues(), b.LowerBoundValues(), bytes.Equal) &&
		maps.EqualFunc(a.UpperBoundValues(), b.UpperBoundValues(), bytes.Equal)
}
