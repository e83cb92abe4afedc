package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// readers is how many small files are looked at at once.
const readers = 32

var (
	// ErrMissing is the cause of refusing a file that a client staged in the graph, where a cleanup may have taken it.
	ErrMissing = errors.New("a staged file is missing")
	errAbsent  = errors.New("no such file")
)

// directoryProperties tell clients where to write, in place of the table's location.
var directoryProperties = []string{table.WriteDataPathKey, table.WriteMetadataPathKey, "write.object-storage.path", "write.folder-storage.path"}

// Admitted is a client's table metadata whose every new location has been checked.
type Admitted struct {
	// base is nil for a new table.
	table, base *Table
	// files are the keys of the graph's objects that it newly reaches.
	files []string
}

// admission is one walk over what a client's metadata adds to a table.
type admission struct {
	Admitted
	// known holds the locations that the head reaches already, or that this walk has checked.
	// walked does so for manifests, since to know a file is not to know what it names.
	known, walked map[string]bool
	// unread holds the manifests of the head whose files are not in known.
	unread []iceberg.ManifestFile
}

// Admit checks each location that metadata names and base does not. base is the table at
// the head, or nil if it is new. Of the table's history, only new snapshots are read.
func Admit(ctx context.Context, g *graph.Graph, key string, base *Table, metadata table.Metadata) (*Admitted, error) {
	state := stateOf(g, key, metadata, nil)
	if base != nil {
		state.Counted = base.Counted
	}
	a := &admission{
		Admitted: Admitted{table: &Table{Table: tables.New(state), graph: g}, base: base},
		known:    map[string]bool{}, walked: map[string]bool{},
	}
	if err := a.directories(base); err != nil {
		return nil, err
	}
	if base != nil {
		for _, location := range tables.StatisticsOf(base.Metadata) {
			a.known[location] = true
		}
	}
	if err := a.leaves(ctx, "a statistics file", tables.StatisticsOf(metadata)); err != nil {
		return nil, err
	}
	added := addedSnapshots(base, metadata)
	if base != nil && len(added) > 0 {
		if err := a.learn(ctx, base, added); err != nil {
			return nil, err
		}
	}
	for _, snapshot := range added {
		if err := a.snapshot(ctx, &snapshot); err != nil {
			return nil, err
		}
	}
	return &a.Admitted, nil
}

// Stage writes the table's metadata file, and returns the table and the update that pins it.
func (a *Admitted) Stage(ctx context.Context) (*Table, graph.Update, error) {
	stage := tables.NewStage()
	t, err := store(ctx, a.table.graph, stage, tables.New(a.table.State), nil)
	if err != nil {
		return nil, graph.Update{}, err
	}
	counts, err := t.countsAfter(ctx, a.base)
	if err != nil {
		return nil, graph.Update{}, err
	}
	return t, t.update(counts, slices.Concat(a.files, stage.Keys())), nil
}

func addedSnapshots(base *Table, metadata table.Metadata) []table.Snapshot {
	lists := map[int64]string{}
	if base != nil {
		for _, snapshot := range base.Metadata.Snapshots() {
			lists[snapshot.SnapshotID] = snapshot.ManifestList
		}
	}
	return slices.DeleteFunc(slices.Clone(metadata.Snapshots()), func(snapshot table.Snapshot) bool {
		list, had := lists[snapshot.SnapshotID]
		return had && list == snapshot.ManifestList
	})
}

// directories checks where the table tells clients to write, and where a new table says it has been.
func (a *admission) directories(base *Table) error {
	t := a.table
	if base == nil || base.Metadata.Location() != t.Metadata.Location() {
		if err := t.checkDirectory("the table's location", t.Metadata.Location()); err != nil {
			return err
		}
	}
	for _, name := range directoryProperties {
		if location := t.Properties()[name]; location != "" && (base == nil || base.Properties()[name] != location) {
			if err := t.checkDirectory("the directory in "+name, location); err != nil {
				return err
			}
		}
	}
	if base == nil {
		for earlier := range t.Metadata.PreviousFiles() {
			if _, _, err := locate(t.graph, t.own(), earlier.MetadataFile); err != nil {
				return refuse("a file in the metadata log", earlier.MetadataFile, err)
			}
		}
	}
	return nil
}

// learn notes the manifests that the added snapshots are likely to carry over:
// those of base's current snapshot, and of their parents on other branches.
func (a *admission) learn(ctx context.Context, base *Table, added []table.Snapshot) (err error) {
	a.unread, err = base.CurrentManifests(ctx)
	if err != nil {
		return err
	}
	for _, m := range a.unread {
		a.walked[m.FilePath()] = true
	}
	current := base.Metadata.CurrentSnapshot()
	for _, snapshot := range added {
		id := snapshot.ParentSnapshotID
		if id == nil || current != nil && *id == current.SnapshotID {
			continue
		}
		if parent := base.Metadata.SnapshotByID(*id); parent != nil {
			listed, err := base.ManifestList(ctx, parent)
			if err != nil {
				return err
			}
			for _, m := range listed {
				a.walked[m.FilePath()] = true
			}
		}
	}
	return nil
}

// learnDropped notes the files of the head's manifests that a list leaves out. Its new manifests may carry them over.
func (a *admission) learnDropped(ctx context.Context, listed []iceberg.ManifestFile) error {
	named := make(map[string]bool, len(listed))
	for _, m := range listed {
		named[m.FilePath()] = true
	}
	var kept, dropped []iceberg.ManifestFile
	for _, m := range a.unread {
		if named[m.FilePath()] {
			kept = append(kept, m)
		} else {
			dropped = append(dropped, m)
		}
	}
	a.unread = kept
	for live, err := range pipeline.Ahead(ctx, dropped, readers, a.base.ManifestFiles) {
		if err != nil {
			return err
		}
		for _, file := range live {
			a.known[file.Path] = true
		}
	}
	return nil
}

func (a *admission) snapshot(ctx context.Context, snapshot *table.Snapshot) error {
	t, of := a.table, fmt.Sprintf(" of snapshot %d", snapshot.SnapshotID)
	if snapshot.ManifestList == "" {
		return fault.Invalid("snapshot %d has no manifest list", snapshot.SnapshotID)
	}
	if err := a.check(ctx, "the manifest list"+of, []string{snapshot.ManifestList}, true); err != nil {
		return err
	}
	listed, err := t.ManifestList(ctx, snapshot)
	if err != nil {
		return unreadable("the manifest list"+of, err)
	}
	if len(a.unread) > 0 {
		if err := a.learnDropped(ctx, listed); err != nil {
			return err
		}
	}
	listed = slices.DeleteFunc(listed, func(m iceberg.ManifestFile) bool { return a.walked[m.FilePath()] })
	locations := make([]string, len(listed))
	for i, m := range listed {
		if t.Metadata.PartitionSpecByID(int(m.PartitionSpecID())) == nil {
			return fault.Invalid("a manifest%s has partition spec %d, which the table lacks", of, m.PartitionSpecID())
		}
		locations[i], a.walked[m.FilePath()] = m.FilePath(), true
	}
	if err := a.check(ctx, "a manifest"+of, locations, true); err != nil {
		return err
	}
	var files []string
	for live, err := range pipeline.Ahead(ctx, listed, readers, t.ManifestFiles) {
		if err != nil {
			return unreadable("a manifest"+of, err)
		}
		for _, file := range live {
			files = append(files, file.Path)
		}
	}
	return a.leaves(ctx, "a data or delete file"+of, files)
}

// unreadable refuses a file that does not decode, or that went after it was found.
// The cause is flattened, or its own public words would be added to these.
func unreadable(what string, err error) error {
	switch {
	case errors.Is(err, storage.ErrDamaged):
		_, cause, _ := strings.Cut(err.Error(), storage.ErrDamaged.Error()+": ")
		refusal := fault.Invalid("%s is damaged, encrypted, or not in Iceberg's Avro form (%s)",
			what, fault.WithoutPaths(cause))
		return fault.Because(refusal, errors.New(err.Error()))
	case errors.Is(err, fs.ErrNotExist):
		return fault.Because(fault.Invalid("%s does not exist", what), fmt.Errorf("%w: %s", ErrMissing, err.Error()))
	}
	return err
}

// leaves checks the files, among some that are not read here, which are new.
func (a *admission) leaves(ctx context.Context, what string, locations []string) error {
	return a.check(ctx, what, slices.DeleteFunc(locations, func(location string) bool {
		known := a.known[location]
		a.known[location] = true
		return known
	}), false)
}

// check refuses files that are barred or missing or, if they are to be read whole, too large.
func (a *admission) check(ctx context.Context, what string, locations []string, whole bool) error {
	g := a.table.graph
	keys, err := pipeline.Map(ctx, locations, readers, func(ctx context.Context, location string) (string, error) {
		store, key, err := locateNew(g, a.table.own(), location)
		if err != nil {
			return "", refuse(what, location, err)
		}
		switch _, inside := KeyOf(g, location); {
		case !inside:
			return "", probe(ctx, store, key, what, whole, errAbsent)
		case whole:
			return key, probe(ctx, store, key, what, whole, ErrMissing)
		}
		// The commit looks for the rest itself, once no cleanup can take them.
		return key, nil
	})
	a.files = append(a.files, slices.DeleteFunc(keys, func(key string) bool { return key == "" })...)
	return err
}

// probe looks for a file. missing is the cause to give if there is none.
func probe(ctx context.Context, store storage.Store, key, what string, whole bool, missing error) error {
	file, err := store.Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Because(fault.Invalid("%s does not exist", what), fmt.Errorf("%w: %s", missing, store.Location(key)))
	} else if err != nil {
		return fault.Internal(err, "%s cannot be read", what)
	}
	size := file.Size()
	if err := file.Close(); err != nil || !whole || size <= tables.MaxMetadataBytes {
		return err
	}
	return fault.Invalid("%s is larger than the limit of %d MiB", what, tables.MaxMetadataBytes>>20)
}

// ReadMetadataFile reads the file that a client asks to register: one under an
// allowed prefix, or one of a table that this graph had.
func ReadMetadataFile(ctx context.Context, g *graph.Graph, location string) ([]byte, error) {
	const what = "the metadata file"
	store, key, err := locateNew(g, allTables+"/", location)
	if err != nil {
		return nil, refuse(what, location, err)
	}
	if err := probe(ctx, store, key, what, true, errAbsent); err != nil {
		return nil, err
	}
	data, err := store.Read(ctx, key)
	if err != nil {
		return nil, fault.Internal(err, "%s cannot be read", what)
	}
	return data, nil
}

// HasMetadata reports whether the graph holds a metadata file of a table with this UUID, live or not.
func HasMetadata(ctx context.Context, g *graph.Graph, tableUUID string) (bool, error) {
	for object, err := range g.Store.List(ctx, Directory(tableUUID)+"/metadata/") {
		if err != nil {
			return false, fault.Internal(err, "the graph's files cannot be listed")
		}
		if strings.HasSuffix(object.Key, metadataSuffix) {
			return true, nil
		}
	}
	return false, nil
}
