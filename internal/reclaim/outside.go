package reclaim

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// A table with graphkeep.delete-outside lets a graph's cleanup delete in its own location outside the root. Only files
// that dropped commits reached go. Nothing names them once those commits have gone, so their list is stored first.
// The table must still be in the graph: one that was dropped may have moved to another catalog.

// outsideSweep is the sweep of one such table.
type outsideSweep struct {
	*tableSweep
	entry graph.Entry
	// taken is false for a table that the request passes over. Its files are only listed, for a later cleanup.
	taken bool
	// overlapping is the key of a table whose location overlaps this one's, if any does.
	overlapping string
}

// openOutside returns a table's paths, and its sweep if it lies outside the root and allows deleting there.
func (s *sweep) openOutside(ctx context.Context, entry graph.Entry) (tables.Paths, *outsideSweep, error) {
	t, err := native.Open(ctx, s.Graph, entry)
	if err != nil {
		return tables.Paths{}, nil, err
	}
	paths := normalPaths(t.Metadata)
	own, err := s.Rules.Resolve(entry.Key, t.Properties())
	if err != nil || !own.DeleteOutside || s.isInRoot(paths.Location) {
		return paths, nil, err
	}
	table := &outsideSweep{entry: entry, taken: s.scope.takes(entry.UUID, own)}
	table.tableSweep = newTableSweep(t.Table, native.LocateOutside(s.Graph))
	if s.isInRoot(paths.Metadata) {
		table.paths.Metadata = paths.Location + "/metadata"
	}
	return paths, table, nil
}

func (s *sweep) isInRoot(location string) bool {
	_, inside := native.KeyOf(s.Graph, location)
	return inside
}

// chooseOutside finds the tables that allow it among the catalog tables of the head.
func (s *sweep) chooseOutside(ctx context.Context, entries []graph.Entry) error {
	if len(s.Graph.Outside) == 0 {
		return nil
	}
	type opened struct {
		paths tables.Paths
		table *outsideSweep
	}
	all, err := pipeline.Map(ctx, entries, reachWorkers, func(ctx context.Context, entry graph.Entry) (opened, error) {
		paths, table, err := s.openOutside(ctx, entry)
		// The expiry or the survey has failed such a table already.
		return opened{paths, table}, unlessOfOneTable(err)
	})
	if err != nil {
		return err
	}
	var places []neighbour
	for i, one := range all {
		places = append(places, neighbour{entries[i].Key, entries[i].UUID, one.paths})
		if one.table != nil {
			s.outside = append(s.outside, one.table)
		}
	}
	if len(s.outside) == 0 {
		return nil
	}
	near := newNeighbours(places)
	for _, table := range s.outside {
		table.overlapping, _ = near.overlapping(table.entry.Key, table.paths)
	}
	return nil
}

// neededOutside returns the files outside the root that any table needs in a retained or claimed commit.
func (s *sweep) neededOutside() map[string]int64 {
	needed := map[string]int64{}
	for _, r := range append([]*reach{s.live}, s.claimed...) {
		for _, files := range r.outside {
			maps.Copy(needed, files)
		}
	}
	return needed
}

// markOutside leaves in s.outside the tables that have something to delete now. dropped is what the dropped commits
// reach. Whatever goes wrong in a table's own location is that table's failure, and the root is still cleaned.
func (s *sweep) markOutside(ctx context.Context, dropped *reach) error {
	if len(s.outside) == 0 {
		return nil
	}
	needed, chosen := s.neededOutside(), s.outside
	s.outside = nil
	for _, table := range chosen {
		if _, failed := s.live.doubts[table.entry.UUID]; failed {
			continue
		}
		table.needed = needed
		err := s.markTable(ctx, table, dropped.outside[table.entry.UUID])
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			s.refused.add(table.entry, err)
		}
	}
	return nil
}

func (s *sweep) markTable(ctx context.Context, table *outsideSweep, dropped map[string]int64) error {
	maps.DeleteFunc(dropped, func(location string, _ int64) bool {
		_, needed := table.needed[location]
		return needed
	})
	if len(dropped) == 0 {
		if !table.taken {
			return nil
		}
		err := table.list(ctx, table.paths.Metadata)
		if err != nil || len(table.listsLeft()) == 0 {
			return err
		}
	}
	err := table.markAll(ctx, dropped)
	if err != nil || len(table.garbage)+len(table.lists) == 0 {
		return err
	}
	err = table.check(ctx)
	if err == nil && s.Confirm && len(dropped) > 0 {
		err = table.replaceLists(ctx)
	}
	if err != nil || !table.taken {
		return err
	}
	err = s.checkAllKnown()
	if err == nil {
		s.outside = append(s.outside, table)
	}
	return err
}

// markAll marks the files of dropped commits, and those that earlier cleanups listed.
func (t *outsideSweep) markAll(ctx context.Context, dropped map[string]int64) error {
	err := t.listAll(ctx)
	if err != nil {
		return err
	}
	err = t.requirePending(ctx)
	if err != nil {
		return err
	}
	for location, bytes := range dropped {
		t.mark(location, bytes)
	}
	return t.markListed(ctx)
}

// check refuses a table whose files may be another's too.
func (t *outsideSweep) check(ctx context.Context) error {
	if !collects(t.table.Metadata) {
		return fault.Invalid("the table sets gc.enabled to false, so nothing is deleted outside the root")
	}
	if t.overlapping != "" {
		return fault.Invalid("the table's location overlaps that of table %.160q, "+
			"so nothing is deleted outside the root", t.overlapping)
	}
	// No metadata file is old enough to go: those of the former catalog are what shows if it still writes.
	err := t.markOldMetadata(ctx, math.MaxInt64, false)
	if err != nil {
		return err
	}
	return t.checkSpellings()
}

// replaceLists stores all the garbage in one list, so that lists do not add up while the table has to wait.
func (t *outsideSweep) replaceLists(ctx context.Context) error {
	earlier := slices.Clone(t.lists)
	list, err := t.writeList(ctx)
	if err != nil {
		return err
	}
	t.lists = []string{list}
	return t.remove(ctx, earlier)
}

// checkAllKnown refuses while a catalog table is in doubt, since any of them may name files in another's location.
func (s *sweep) checkAllKnown() error {
	for _, tableUUID := range slices.Sorted(maps.Keys(s.live.doubts)) {
		if failed := s.live.doubts[tableUUID]; !failed.declared {
			return fault.Invalid("table %.160q has failed and may need the same files, so nothing is deleted "+
				"outside the root until it is mended or dropped", failed.key)
		}
	}
	return nil
}

// outsideRoot deletes table by table.
func (r *removal) outsideRoot(ctx context.Context) error {
	for _, table := range r.outside {
		var unnoted error
		count := func(gone []garbage) {
			if len(gone) > 0 {
				byTable := map[string][]storage.Object{table.entry.Key: objectsOf(gone)}
				unnoted = cmp.Or(unnoted, r.count(ctx, byTable))
			}
		}
		if !r.Confirm {
			count(table.sorted())
			continue
		}
		err := r.recheck(ctx, table)
		if err == nil {
			err = table.delete(ctx, count)
		}
		if stop := cmp.Or(context.Cause(ctx), unnoted); stop != nil {
			return stop
		}
		if err != nil {
			r.refused.add(table.entry, err)
			r.result.Outcome = r.withFailures(ctx, r.result.Outcome, r.refused)
		}
	}
	return nil
}

// recheck goes by main as it is now, just before a table's files go. No epoch keeps a writer from naming them again.
func (s *sweep) recheck(ctx context.Context, table *outsideSweep) error {
	var now *outsideSweep
	err := s.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) error {
		now = nil
		entry, found, err := s.Graph.Lookup(ctx, head, table.entry.Key)
		if err == nil && found && entry.UUID == table.entry.UUID {
			_, now, err = s.openOutside(ctx, entry)
		}
		if err != nil || ref.Head == s.rechecked {
			return err
		}
		if s.unchecked == nil {
			s.unchecked = s.spare(ctx, ref)
		}
		if s.unchecked == nil {
			// The tables share this map.
			maps.Copy(table.needed, s.neededOutside())
			s.rechecked = ref.Head
		}
		return s.unchecked
	})
	if err != nil {
		return err
	}
	if now == nil || now.paths != table.paths || !collects(now.table.Metadata) {
		return fault.Conflict("the table was dropped, renamed, moved or barred from deleting during the cleanup, " +
			"so nothing is deleted outside the root")
	}
	maps.DeleteFunc(table.garbage, func(location string, _ garbage) bool {
		_, needed := table.needed[location]
		return needed
	})
	return cmp.Or(s.checkAllKnown(), table.checkSpellings())
}

func objectsOf(files []garbage) []storage.Object {
	objects := make([]storage.Object, len(files))
	for i, file := range files {
		objects[i] = storage.Object{Key: file.location, Size: file.bytes}
	}
	return objects
}
