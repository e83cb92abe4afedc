package reclaim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A streaming writer records its progress in the summary of each snapshot that it commits: a marker.
// After a restart it looks for its newest one, and without it commits rows twice.
const (
	flinkCheckpointKey = "flink.max-committed-checkpoint-id"
	flinkJobKey        = "flink.job-id"
	flinkOperatorKey   = "flink.operator-id"
	sparkEpochKey      = "spark.sql.streaming.epochId"
	sparkQueryKey      = "spark.sql.streaming.queryId"
	// flinkManifestsProperty moves Flink's own manifests out of the table's metadata directory.
	flinkManifestsProperty = "flink.manifests.location"
	// kafkaOffsetsPrefix is followed by a connector's control topic and consumer group.
	kafkaOffsetsPrefix = "kafka.connect.offsets."
)

// streamer identifies one streaming writer: the key of its marker, and what tells it from others with that key.
type streamer struct{ key, job, operator string }

func streamersOf(snapshot *table.Snapshot) []streamer {
	var found []streamer
	summary := summaryOf(snapshot)
	for key := range summary {
		switch {
		case key == flinkCheckpointKey:
			found = append(found, streamer{key, summary[flinkJobKey], summary[flinkOperatorKey]})
		case key == sparkEpochKey:
			found = append(found, streamer{key: key, job: summary[sparkQueryKey]})
		case strings.HasPrefix(key, kafkaOffsetsPrefix):
			found = append(found, streamer{key: key})
		}
	}
	return found
}

// markers returns where in a branch's ancestry each writer's newest marker is, if that one is still kept.
func (r *retention) markers(ancestry []*table.Snapshot) map[streamer]int {
	depths, met := map[streamer]int{}, map[streamer]bool{}
	for depth, snapshot := range ancestry {
		for _, writer := range streamersOf(snapshot) {
			if !met[writer] && r.younger(snapshot, r.markerAge) {
				depths[writer] = depth
			}
			met[writer] = true
		}
	}
	return depths
}

// flinkManifestName matches job-operator-subtask-attempt-checkpoint-count, and an optional suffix.
var flinkManifestName = regexp.MustCompile(`^(.+?)-\d{5,}-\d+-(\d+)-\d{5,}(?:-.+)?\.avro$`)

// IsFlinkManifest reports whether a file is named like the manifests in which Flink holds the files of a
// checkpoint until it commits them. No snapshot names such a manifest: only the job's saved state does.
func IsFlinkManifest(key string) bool {
	return strings.HasSuffix(key, ".avro") && flinkManifestName.MatchString(path.Base(key))
}

// PendingManifests returns those of Flink's manifests that a restored job may still commit: the young ones,
// since a job has no marker before its first commit, and those past the checkpoint of a marker that is kept.
func PendingManifests(metadata table.Metadata, now time.Time, manifests []storage.Object) ([]storage.Object, error) {
	r, err := Policy{}.retention(metadata, now)
	if err != nil {
		return nil, err
	}
	committed := r.flinkCheckpoints()
	var pending []storage.Object
	for _, manifest := range manifests {
		if r.within(manifest.Modified, r.markerAge) || awaitsCommit(path.Base(manifest.Key), committed) {
			pending = append(pending, manifest)
		}
	}
	return pending, nil
}

// flinkCheckpoint is the last checkpoint that a writer has committed to one branch.
type flinkCheckpoint struct {
	streamer
	id int64
}

func (r *retention) flinkCheckpoints() []flinkCheckpoint {
	var committed []flinkCheckpoint
	for _, ref := range r.metadata.Refs() {
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		ancestry := r.ancestry(ref.SnapshotID)
		for writer, depth := range r.markers(ancestry) {
			if writer.key != flinkCheckpointKey {
				continue
			}
			id, err := strconv.ParseInt(summaryOf(ancestry[depth])[flinkCheckpointKey], 10, 64)
			if err != nil {
				id = -1 // No checkpoint is known to be committed.
			}
			committed = append(committed, flinkCheckpoint{writer, id})
		}
	}
	return committed
}

func awaitsCommit(name string, committed []flinkCheckpoint) bool {
	parts := flinkManifestName.FindStringSubmatch(name)
	if parts == nil {
		return false
	}
	id, err := strconv.ParseInt(parts[2], 10, 64)
	for _, last := range committed {
		// Older versions of the sink record no operator.
		if strings.HasPrefix(name, last.job+"-"+last.operator) && (err != nil || id > last.id) {
			return true
		}
	}
	return false
}

// pendingEntry is the part of a manifest's entry that says where its file is.
type pendingEntry struct {
	File struct {
		Path string `avro:"file_path"`
	} `avro:"data_file"`
}

// pendingSchema reads a pendingEntry out of any manifest. The records have the names that Iceberg gives them.
var pendingSchema = avro.MustParse(`{"type": "record", "name": "manifest_entry", "fields": [{"name": "data_file",
	"type": {"type": "record", "name": "r2", "fields": [{"name": "file_path", "type": "string"}]}}]}`)

// pendingFiles returns the locations that one of Flink's manifests names. Flink deletes a manifest once it has
// committed it, and a crash leaves one half written, so it is no error if the manifest is gone or ends early.
func pendingFiles(ctx context.Context, store storage.Objects, key string) ([]string, error) {
	data, err := store.Read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fault.Internal(err, "a pending Flink manifest cannot be read")
	}
	locations, err := decodePending(data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return locations, nil
	}
	return nil, fault.Internal(fmt.Errorf("%w: %s: %w", storage.ErrDamaged, key, err), "a pending Flink manifest cannot be read")
}

// decodePending returns the locations up to the first error, which is io.EOF for a whole manifest.
func decodePending(data []byte) ([]string, error) {
	reader, err := ocf.NewReader(bytes.NewReader(data), ocf.WithReaderSchema(pendingSchema))
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }() // It only frees the codec.
	var locations []string
	for {
		var entry pendingEntry
		err := reader.Decode(&entry)
		if err != nil {
			return locations, err
		}
		locations = append(locations, entry.File.Path)
	}
}
