package reclaim

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/zstd"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// A stray is a metadata file among a table's files that is neither its current one nor in its log. Most have only
// left the log. But one may show that another table lives there, or that another catalog is writing this one.

// commitTime is longer than any writer takes from writing a metadata file to committing it.
const commitTime = time.Hour

// stray is the part of such a file that tells which it is. It is zero if the file is not valid.
type stray struct {
	UUID     string                   `json:"table-uuid"`
	ViewUUID string                   `json:"view-uuid"`
	Sequence int64                    `json:"last-sequence-number"`
	Updated  int64                    `json:"last-updated-ms"`
	Log      []table.MetadataLogEntry `json:"metadata-log"`
}

// parent is the normal location of the metadata file that this one was built on, if it names any.
func (s stray) parent() string {
	if len(s.Log) == 0 {
		return ""
	}
	return storage.Normal(s.Log[len(s.Log)-1].MetadataFile)
}

// logged returns the normal locations of the table's metadata files, oldest first.
func (s *tableSweep) logged() (locations []string) {
	for entry := range s.table.Metadata.PreviousFiles() {
		locations = append(locations, storage.Normal(entry.MetadataFile))
	}
	return append(locations, storage.Normal(s.table.MetadataLocation))
}

// strayMetadata goes by whole locations, since every table of a Hadoop catalog has a v1.metadata.json.
func (s *tableSweep) strayMetadata() (strays []string) {
	known := setOf(s.logged())
	for location := range s.listing {
		if strings.HasSuffix(strings.TrimSuffix(location, ".gz"), ".metadata.json") && !known[location] {
			strays = append(strays, location)
		}
	}
	return strays
}

func (s *tableSweep) readStray(ctx context.Context, location string) (found stray, err error) {
	data, err := s.readListed(ctx, location)
	if err != nil {
		return stray{}, err
	}
	var text io.Reader = bytes.NewReader(data)
	switch {
	case strings.HasSuffix(location, ".gz"), strings.HasSuffix(location, ".gz.metadata.json"):
		text, err = gzip.NewReader(text)
	case strings.HasSuffix(location, ".zstd.metadata.json"):
		text, err = zstd.NewReader(text, zstd.WithDecoderConcurrency(1))
	}
	if err != nil || json.NewDecoder(io.LimitReader(text, tables.MaxMetadataBytes)).Decode(&found) != nil {
		return stray{}, nil
	}
	found.Log = append([]table.MetadataLogEntry{}, found.Log[max(len(found.Log)-1, 0):]...)
	return found, nil
}

// markOldMetadata marks the table's own metadata files that have left its log and are older than age. It refuses a
// table that another catalog writes, and if orphans are to go, one whose location holds another table.
func (s *tableSweep) markOldMetadata(ctx context.Context, age time.Duration, orphans bool) error {
	locations := s.strayMetadata()
	strays, err := pipeline.Map(ctx, locations, reachWorkers, s.readStray)
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, location := range s.logged() {
		names[path.Base(location)] = true
	}
	own := map[string]stray{}
	for i, found := range strays {
		name := path.Base(locations[i])
		switch {
		case strings.EqualFold(found.UUID, s.table.UUID()):
			// A namesake is a logged file under another spelling, or its copy.
			if !names[name] {
				own[locations[i]] = found
			}
		case orphans && found.UUID+found.ViewUUID != "":
			return fault.Invalid("the table's location holds %.100q, which is the metadata of another table or a "+
				"view, so what looks like an orphan may be that one's; if it was dropped, delete its metadata files",
				name)
		}
	}
	if len(own) == 0 {
		return nil
	}
	h, err := s.historyOf(ctx, own)
	if err != nil {
		return err
	}
	for _, location := range slices.Sorted(maps.Keys(own)) {
		written := time.Since(s.listing[location].Modified)
		if h.showsTwin(location, written) {
			return fault.Invalid("the table's location holds %.100q, a state of the table that its catalog does not "+
				"know, so another catalog may be using the same files; if none is, delete that file and "+
				"the ones built on it", path.Base(location))
		}
		if written >= age && (h.committed[location] || !h.recent(location)) {
			s.mark(location, 0)
		}
	}
	return nil
}

// history is what a table's own strays tell of its past.
type history struct {
	strays map[string]stray
	// committed holds the log, and the strays that lead up to it without a gap. forked holds what branches off.
	committed, forked map[string]bool
	// logStart is the earliest time in the log, and sequence the table's last sequence number.
	logStart, sequence int64
}

func (s *tableSweep) historyOf(ctx context.Context, strays map[string]stray) (history, error) {
	metadata, logged := s.table.Metadata, s.logged()
	h := history{strays, setOf(logged), map[string]bool{}, metadata.LastUpdatedMillis(), metadata.LastSequenceNumber()}
	for entry := range metadata.PreviousFiles() {
		h.logStart = min(h.logStart, entry.TimestampMs)
	}
	var oldest stray
	var err error
	if _, listed := s.listing[logged[0]]; listed {
		oldest, err = s.readStray(ctx, logged[0])
	}
	for location := oldest.parent(); location != "" && !h.committed[location]; location = strays[location].parent() {
		h.committed[location] = true
	}
	h.findForks()
	return h, err
}

// recent holds for a stray that is dated within the log.
func (h history) recent(location string) bool {
	found, isStray := h.strays[location]
	return isStray && found.Updated >= h.logStart
}

// showsTwin reports whether a stray of some age is the work of another catalog. A commit that lost a race leaves one
// file, which is built on a committed one and which the winner has caught up with.
func (h history) showsTwin(location string, age time.Duration) bool {
	parent := h.strays[location].parent()
	switch {
	case h.committed[location]:
		return false
	case h.recent(location) && age > commitTime && h.strays[location].Sequence > h.sequence:
		return true
	case h.committed[parent]:
		return false
	case h.recent(location) && h.recent(parent):
		return true
	}
	// Old strays in a row may only be the table's own past, before a gap. They are a fork if they branch off from it.
	return h.forked[parent]
}

// findForks notes the strays that descend from a committed file, and are not committed themselves.
func (h history) findForks() {
	children := map[string][]string{}
	for location, found := range h.strays {
		if !h.committed[location] {
			children[found.parent()] = append(children[found.parent()], location)
		}
	}
	for queue := slices.Collect(maps.Keys(h.committed)); len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			h.forked[child] = true
			queue = append(queue, child)
		}
	}
}
