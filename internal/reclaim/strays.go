package reclaim

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"path"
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
	Sequence int64                    `json:"last-sequence-number"`
	Updated  int64                    `json:"last-updated-ms"`
	Log      []table.MetadataLogEntry `json:"metadata-log"`
}

func (s *tableSweep) strayMetadata() (strays []string) {
	known := map[string]bool{path.Base(s.table.MetadataLocation): true}
	for logged := range s.table.Metadata.PreviousFiles() {
		known[path.Base(logged.MetadataFile)] = true
	}
	for location := range s.listing {
		name := path.Base(location)
		if strings.HasSuffix(strings.TrimSuffix(name, ".gz"), ".metadata.json") && !known[name] {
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
	logStart := s.table.Metadata.LastUpdatedMillis()
	for logged := range s.table.Metadata.PreviousFiles() {
		logStart = min(logStart, logged.TimestampMs)
	}
	recent := map[string]stray{}
	for i, found := range strays {
		location, own := locations[i], strings.EqualFold(found.UUID, s.table.UUID())
		switch {
		case !own && found.UUID != "" && orphans:
			return fault.Invalid("the table's location holds %.100q, which is the metadata of another table, so what "+
				"looks like an orphan may be that table's; if it was dropped, delete its metadata files", path.Base(location))
		case own && found.Updated >= logStart:
			recent[location] = found
		case own && time.Since(s.listing[location].Modified) >= age:
			s.mark(location, 0)
		}
	}
	return s.checkTwin(recent)
}

// checkTwin looks among the table's recent strays for the work of another catalog. A commit that lost a race leaves
// one file, which is built on a committed one and which the winner has caught up with.
func (s *tableSweep) checkTwin(recent map[string]stray) error {
	for location, found := range recent {
		ahead := found.Sequence > s.table.Metadata.LastSequenceNumber() && time.Since(s.listing[location].Modified) > commitTime
		if ahead || len(found.Log) > 0 && recent[storage.Normal(found.Log[0].MetadataFile)].UUID != "" {
			return fault.Invalid("the table's location holds %.100q, a state of the table that its catalog does not know, "+
				"so another catalog may be using the same files; if none is, delete that file", path.Base(location))
		}
	}
	return nil
}
