package reclaim

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const reachWorkers = 16

// reach is the set of a graph's objects that some commits need. Commits share
// most of theirs, and each is read once.
type reach struct {
	graph *graph.Graph
	// listing saves asking storage about each file. What it lacks may be newer, or outside the graph.
	listing sizes
	// partial accepts missing files, for commits that are not kept whole.
	partial bool

	mu sync.Mutex
	// seen holds keys, and with a prefix that no key has, the files that were read or looked for.
	seen   map[string]bool
	doubts doubts
	// losses holds the catalog tables that lack a file, until judgeLosses decides whether that matters.
	losses doubts
	// pruned holds the UUIDs of the tables that show signs of a client's own deleting.
	pruned map[string]bool
	// histories holds, by UUID, a history of each table whose every snapshot has been added.
	histories map[string]*native.History
	// outside holds, by UUID, the files outside the root that each table names: their normal locations and sizes.
	outside map[string]map[string]int64
}

func newReach(g *graph.Graph, listing sizes) *reach {
	return &reach{
		graph: g, listing: listing,
		seen: map[string]bool{}, doubts: doubts{}, losses: doubts{}, pruned: map[string]bool{},
		histories: map[string]*native.History{}, outside: map[string]map[string]int64{},
	}
}

// fork returns a partial reach that starts with the objects of r. Of files outside, it holds only those that it
// finds in lists and manifests which r has not read, and a few that r has too.
func (r *reach) fork() *reach {
	return &reach{
		graph: r.graph, partial: true, seen: maps.Clone(r.seen), doubts: doubts{}, histories: maps.Clone(r.histories),
		outside: map[string]map[string]int64{},
	}
}

// first adds a key, and reports whether it is new.
func (r *reach) first(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNew := !r.seen[key]
	r.seen[key] = true
	return isNew
}

// unread goes by table, so that each table which names a bad file finds that out.
func (r *reach) unread(tableUUID, file string) bool { return r.first("/" + tableUUID + " " + file) }

func (r *reach) addLocation(tableUUID, location string, bytes int64) {
	if key, inside := native.KeyOf(r.graph, location); inside {
		r.first(key)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outside[tableUUID] == nil {
		r.outside[tableUUID] = map[string]int64{}
	}
	r.outside[tableUUID][storage.Normal(location)] = bytes
}

// addHistory adds the commit from and its ancestors down to floor, stopping at one that it has.
func (r *reach) addHistory(ctx context.Context, from string, floor uint64) error {
	for commit, err := range r.graph.History(ctx, from, floor) {
		if err != nil {
			return r.tolerate(err)
		}
		if !r.first(graph.CommitKey(commit.ID)) {
			break
		}
		if err := r.tolerate(r.graph.ReachNamespaces(ctx, commit, r.first)); err != nil {
			return err
		}
		if err := r.tolerate(r.graph.ReachReceipts(ctx, commit, r.first)); err != nil {
			return err
		}
		entries, err := r.graph.EntriesUnder(ctx, commit, r.first)
		if err := r.tolerate(err); err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool {
			r.first(entry.Metadata)
			r.first(native.ArchiveKey(entry.Metadata))
			return !r.unread(entry.UUID, "metadata "+entry.Metadata)
		})
		if _, err := pipeline.Map(ctx, entries, reachWorkers, r.addTable); err != nil {
			return err
		}
	}
	return nil
}

func (r *reach) tolerate(err error) error {
	if r.partial && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, tables.ErrBarred)) {
		return nil
	}
	return err
}

// addTable adds one state of a table. It notes the table's own trouble, and returns any other.
func (r *reach) addTable(ctx context.Context, entry graph.Entry) (struct{}, error) {
	r.mu.Lock()
	added := r.histories[entry.UUID]
	r.mu.Unlock()
	t, history, err := native.OpenBeyond(ctx, r.graph, entry, added)
	if err == nil {
		err = r.addFiles(ctx, t)
	}
	if err == nil && history != nil {
		r.mu.Lock()
		r.histories[entry.UUID] = history
		r.mu.Unlock()
	}
	err = r.tolerate(err)
	// No client may delete a file of a declared table.
	if errors.Is(err, fs.ErrNotExist) && entry.Declared == "" {
		return struct{}{}, r.noteLoss(ctx, entry, t, err)
	}
	return struct{}{}, r.noteDoubt(entry, err)
}

// noteDoubt puts a table in doubt if err is its own trouble, and otherwise returns err.
func (r *reach) noteDoubt(entry graph.Entry, err error) error {
	if !ofOneTable(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doubts.add(entry, err)
	return nil
}

// namedFile is a location, and the size that a table records for it.
type namedFile struct {
	location string
	bytes    int64
}

// addFiles adds what a table names and, unless the reach is partial, requires it to be there at its recorded size.
// Manifests have no checksum: if damage turns one path into another, only this shows it. A missing file is
// the error only if there is no other, and all that can still be found has been added.
func (r *reach) addFiles(ctx context.Context, t *native.Table) error {
	for _, kind := range index.Kinds {
		for _, property := range kind.Properties(t.Table) {
			r.first(t.Properties()[property])
		}
	}
	var unlisted []namedFile
	visit := func(location string, bytes int64) {
		r.addLocation(t.UUID(), location, bytes)
		// What has no size is read anyway.
		if r.partial || bytes < 0 || r.listing.shows(r.graph, t.UUID(), location, bytes) {
			return
		}
		if r.unread(t.UUID(), strconv.FormatInt(bytes, 10)+" bytes at "+location) {
			unlisted = append(unlisted, namedFile{location, bytes})
		}
	}
	missing := t.Reach(ctx, visit, func(file string) bool { return r.unread(t.UUID(), file) })
	if missing != nil && !errors.Is(missing, fs.ErrNotExist) {
		return missing
	}
	check := func(ctx context.Context, file namedFile) (struct{}, error) {
		return struct{}{}, t.CheckPresent(ctx, file.location, file.bytes)
	}
	for _, err := range pipeline.Ahead(ctx, unlisted, reachWorkers, check) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		missing = cmp.Or(missing, err)
	}
	return missing
}

// addPending adds the manifests, among some objects, that a Flink job may still commit to a table of head,
// and the files that they name.
func (r *reach) addPending(ctx context.Context, head *graph.Commit, objects []storage.Object) error {
	manifests := map[string][]storage.Object{}
	for _, object := range objects {
		if IsFlinkManifest(object.Key) {
			owner := native.OwnerOf(object.Key)
			manifests[owner] = append(manifests[owner], object)
		}
	}
	if len(manifests) == 0 {
		return nil
	}
	entries, err := catalogEntries(ctx, r.graph, head)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return manifests[entry.UUID] == nil })
	_, err = pipeline.Map(ctx, entries, reachWorkers, func(ctx context.Context, entry graph.Entry) (struct{}, error) {
		return struct{}{}, r.noteDoubt(entry, r.addPendingOf(ctx, entry, manifests[entry.UUID]))
	})
	return err
}

func (r *reach) addPendingOf(ctx context.Context, entry graph.Entry, manifests []storage.Object) error {
	t, err := native.Open(ctx, r.graph, entry)
	if err != nil {
		return err
	}
	pending, err := PendingManifests(t.Metadata, time.Now(), manifests)
	if err != nil {
		return err
	}
	for _, manifest := range pending {
		r.first(manifest.Key)
		locations, err := pendingFiles(ctx, r.graph.Store, manifest.Key)
		if err != nil {
			return err
		}
		for _, location := range locations {
			r.addLocation(entry.UUID, location, 0)
		}
	}
	return nil
}
