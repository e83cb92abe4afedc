package reclaim

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// tableSweep finds and deletes the files of one table that lies outside a root, where no epoch guards them.
// Every location in it is in its normal form.
type tableSweep struct {
	table  *tables.Table
	locate storage.Locator
	paths  tables.Paths

	// listing holds the files under the directories in listed.
	listing map[string]storage.Object
	listed  []string
	// needed holds the recorded size, if any, of each file that a state of the table names. read holds the
	// manifests and lists whose files are all in it.
	needed map[string]int64
	read   map[string]bool

	garbage map[string]garbage
	// lists are the stored lists of garbage, which go when it has.
	lists []string
}

type garbage struct {
	location string
	bytes    int64
	orphan   bool
}

func newTableSweep(t *tables.Table, locate storage.Locator) *tableSweep {
	return &tableSweep{
		table: t, locate: locate, paths: normalPaths(t.Metadata), listing: map[string]storage.Object{},
		needed: map[string]int64{}, read: map[string]bool{}, garbage: map[string]garbage{},
	}
}

func normalPaths(metadata table.Metadata) tables.Paths {
	paths := tables.PathsOf(metadata)
	return tables.Paths{
		Location: storage.Normal(paths.Location),
		Data:     storage.Normal(paths.Data),
		Metadata: storage.Normal(paths.Metadata),
	}
}

// under is false for a location that leaves the directory again by "..".
func under(location string, directories ...string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool {
		rest, found := strings.CutPrefix(location, directory+"/")
		return found && fs.ValidPath(rest)
	})
}

// listAll leaves out a data path beside the location, which many tables may share.
func (s *tableSweep) listAll(ctx context.Context) error {
	s.listed = nil
	directories := []string{s.paths.Location, s.paths.Metadata}
	if elsewhere := s.table.Properties()[flinkManifestsProperty]; elsewhere != "" {
		directories = append(directories, storage.Normal(elsewhere))
	}
	for _, directory := range directories {
		if err := s.list(ctx, directory); err != nil {
			return err
		}
	}
	return nil
}

func (s *tableSweep) list(ctx context.Context, directory string) error {
	if slices.Contains(s.listed, directory) || under(directory, s.listed...) {
		return nil
	}
	store, key, err := s.locate(ctx, directory)
	if err != nil {
		return fault.Internal(err, "the table's files cannot be listed")
	}
	if key == "" || key == "." {
		return fault.Invalid("the table's location is a whole bucket or file system, where not all need be its own")
	}
	for object, err := range store.List(ctx, key+"/") {
		if err != nil {
			return fault.Internal(err, "the table's files cannot be listed")
		}
		object.Key = store.Location(object.Key)
		s.listing[object.Key] = object
	}
	s.listed = append(s.listed, directory)
	return nil
}

// require adds what a table names to the needed files, but for the snapshots and statistics at some locations. It
// refuses unless each is there at its recorded size: if damage has turned one path into another, only that shows it.
func (s *tableSweep) require(ctx context.Context, t *tables.Table, going map[string]bool) error {
	s.needed[storage.Normal(t.MetadataLocation)] = 0
	for logged := range t.Metadata.PreviousFiles() {
		s.needed[storage.Normal(logged.MetadataFile)] = 0
	}
	var unlisted []namedFile
	visit := func(location string, bytes int64) {
		normal := storage.Normal(location)
		if recorded, known := s.needed[normal]; going[location] || known && recorded == bytes {
			return
		}
		s.needed[normal] = bytes
		// What has no size is read anyway.
		if object, listed := s.listing[normal]; bytes >= 0 && (!listed || !tables.SizeAgrees(object.Size, bytes)) {
			unlisted = append(unlisted, namedFile{location, bytes})
		}
	}
	unread := func(file string) bool {
		_, location, _ := strings.Cut(file, " ")
		return !going[location] && firstTime(s.read, file)
	}
	if err := t.Reach(ctx, visit, unread); err != nil {
		return err
	}
	_, err := pipeline.Map(ctx, unlisted, reachWorkers, func(ctx context.Context, file namedFile) (struct{}, error) {
		return struct{}{}, t.CheckPresent(ctx, file.location, file.bytes)
	})
	return err
}

func firstTime(seen map[string]bool, key string) bool {
	isNew := !seen[key]
	seen[key] = true
	return isNew
}

// markExpired marks the files that only the due snapshots reach.
func (s *tableSweep) markExpired(ctx context.Context, t *tables.Table, due Due) error {
	if due.Empty() {
		return s.require(ctx, t, nil)
	}
	next, err := t.Expire(due.Snapshots, due.Refs...)
	if err != nil {
		return err
	}
	going := setOf(t.NamedByMetadata())
	for _, location := range next.NamedByMetadata() {
		delete(going, location)
	}
	// The table with its old snapshots is walked, since they are the witnesses of damage in the new.
	if err := s.require(ctx, t, going); err != nil {
		return err
	}
	read := maps.Clone(s.read)
	err = t.Reach(ctx, s.mark, func(file string) bool { return firstTime(read, file) })
	// Damage that only expired snapshots reach leaves orphans, and no more.
	return unlessOfOneTable(err)
}

// mark takes a file that the table once named for garbage, unless it is needed, gone, or outside the table's paths.
func (s *tableSweep) mark(location string, bytes int64) {
	location = storage.Normal(location)
	_, needed := s.needed[location]
	object, listed := s.listing[location]
	switch {
	case needed, !under(location, s.paths.Location, s.paths.Data, s.paths.Metadata):
	case listed:
		s.garbage[location] = garbage{location: location, bytes: object.Size}
	case !under(location, s.listed...):
		s.garbage[location] = garbage{location: location, bytes: max(bytes, 0)}
	}
}

// markOrphans marks the old files in the table's location that nothing names, but for those of runs with some nonces.
func (s *tableSweep) markOrphans(ctx context.Context, age time.Duration, nonces []string) error {
	if err := s.checkFormats(); err != nil {
		return err
	}
	if err := s.requirePending(ctx); err != nil {
		return err
	}
	for location, object := range s.listing {
		_, needed := s.needed[location]
		_, marked := s.garbage[location]
		name := path.Base(location)
		staged := slices.ContainsFunc(nonces, func(nonce string) bool { return strings.HasPrefix(name, nonce) })
		old := !object.Modified.IsZero() && time.Since(object.Modified) >= age
		visible := under(location, s.paths.Location) && !s.hidden(location)
		if old && visible && !needed && !marked && !staged && !s.isList(location) {
			s.garbage[location] = garbage{location, object.Size, true}
		}
	}
	return nil
}

// checkFormats refuses a location that Delta Lake or Hudi uses too. Their logs are hidden, but not their data.
func (s *tableSweep) checkFormats() error {
	for location := range s.listing {
		inner, inside := strings.CutPrefix(location, s.paths.Location)
		for _, log := range []string{"_delta_log", ".hoodie"} {
			if inside && strings.Contains(inner, "/"+log+"/") {
				return fault.Invalid("the table's location holds a directory %q, so what looks like an orphan may "+
					"belong to a table of another format; if there is no such table, delete that directory", log)
			}
		}
	}
	return nil
}

// hidden holds for what Hadoop hides, such as checksums and a job's temporary files, and its metadata pointer.
func (s *tableSweep) hidden(location string) bool {
	for part := range strings.SplitSeq(strings.TrimPrefix(location, s.paths.Location+"/"), "/") {
		partition := strings.Contains(part, "=")
		if !partition && (strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_")) || part == "version-hint.text" {
			return true
		}
	}
	return false
}

// requirePending spares the manifests that a Flink job may still commit, and their files.
func (s *tableSweep) requirePending(ctx context.Context) error {
	var manifests []storage.Object
	for location, object := range s.listing {
		if IsFlinkManifest(location) {
			manifests = append(manifests, object)
		}
	}
	pending, err := PendingManifests(s.table.Metadata, time.Now(), manifests)
	if err != nil {
		return err
	}
	for _, manifest := range pending {
		store, key, err := s.locate(ctx, manifest.Key)
		if err != nil {
			return err
		}
		locations, err := pendingFiles(ctx, store, key)
		if err != nil {
			return err
		}
		for _, location := range append(locations, manifest.Key) {
			s.needed[storage.Normal(location)] = 0
		}
	}
	return nil
}

// spare takes out of the garbage all that another state of the table needs.
func (s *tableSweep) spare(ctx context.Context, t *tables.Table) error {
	if err := s.require(ctx, t, nil); err != nil {
		return err
	}
	maps.DeleteFunc(s.garbage, func(location string, _ garbage) bool {
		_, needed := s.needed[location]
		return needed
	})
	return s.checkSpellings()
}

func (s *tableSweep) sorted() []garbage {
	byLocation := func(a, b garbage) int { return cmp.Compare(a.location, b.location) }
	return slices.SortedFunc(maps.Values(s.garbage), byLocation)
}

// delete deletes the garbage, and tells count of each part. Then it deletes the lists.
func (s *tableSweep) delete(ctx context.Context, count func([]garbage)) error {
	for files := range slices.Chunk(s.sorted(), deleteChunk) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var locations []string
		for _, file := range files {
			locations = append(locations, file.location)
			directory, name := path.Split(file.location)
			if checksum, kept := s.listing[directory+"."+name+".crc"]; kept {
				locations = append(locations, checksum.Key)
			}
		}
		if err := s.remove(context.WithoutCancel(ctx), locations); err != nil {
			return err
		}
		count(files)
	}
	return s.remove(ctx, s.lists)
}

func (s *tableSweep) remove(ctx context.Context, locations []string) error {
	if err := storage.EachStore(ctx, s.locate, locations, storage.Objects.Delete); err != nil {
		return fault.Internal(err, "files cannot be deleted")
	}
	return nil
}

// readListed returns nil for a file that has gone since the listing.
func (s *tableSweep) readListed(ctx context.Context, location string) ([]byte, error) {
	data, err := s.table.Files.Read(ctx, location)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Internal(err, "a file in the table's metadata directory cannot be read")
	}
	return data, nil
}
