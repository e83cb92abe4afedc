package graph

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	existenceProbes = 32
	// keysPerList bounds what must be written again under the gate to spare one file.
	keysPerList = 20_000
)

var condemnedFormat = storage.Format[condemned]{Name: "condemned list", Version: 1}

type condemned struct {
	Keys []string `json:"keys"`
}

// Condemn lists files for deletion and raises the floor, in one step. See Draft.Condemn.
func (g *Graph) Condemn(ctx context.Context, ref Ref, floor uint64, keys []string) ([]string, error) {
	draft, err := g.DraftCondemned(ctx, ref, keys)
	if err != nil {
		return nil, err
	}
	return draft.Condemn(ctx, ref, floor, nil)
}

// Draft is the lists of files that a cleanup means to delete. They have no effect until main names them.
// Lists that main never comes to name are garbage for a later cleanup.
type Draft struct {
	graph *Graph
	// epoch is one that main had before any of the lists was written.
	epoch uint64
	lists []*draftList
}

type draftList struct {
	keys []string
	// name is empty unless a durable object holds exactly these keys.
	name string
}

// DraftCondemned writes the lists ahead of the gate. ref is main as read at any earlier time.
func (g *Graph) DraftCondemned(ctx context.Context, ref Ref, keys []string) (*Draft, error) {
	draft := &Draft{graph: g, epoch: ref.Epoch}
	for part := range slices.Chunk(slices.Clone(keys), keysPerList) {
		draft.lists = append(draft.lists, &draftList{keys: part})
	}
	if len(keys) == 0 {
		draft.lists = []*draftList{{}}
	}
	err := draft.write(ctx)
	// If another cleanup took a list, Condemn writes it again.
	if err != nil && !errors.Is(err, ErrMoved) {
		return nil, err
	}
	return draft, nil
}

// Condemn takes the spared files out of the lists, and then names the lists in main and raises the floor, if main is
// still at ref. Otherwise it returns ErrMoved, and may be called again. It opens the gate, and returns all the lists
// that main then names. Only after it may the files be deleted.
func (d *Draft) Condemn(ctx context.Context, ref Ref, floor uint64, spared map[string]bool) ([]string, error) {
	isSpared := func(key string) bool { return spared[key] }
	for _, list := range d.lists {
		// A cleanup since the draft may have condemned the list itself. Writers would take it for one that is
		// carried out, and commit files that are about to go.
		if ref.Epoch != d.epoch || slices.ContainsFunc(list.keys, isSpared) {
			list.keys = slices.DeleteFunc(slices.Clone(list.keys), isSpared)
			list.name = ""
		}
	}
	d.epoch = ref.Epoch
	err := d.write(ctx)
	if err != nil {
		return nil, err
	}

	ref.Floor, ref.Epoch, ref.Gate = max(ref.Floor, floor), ref.Epoch+1, nil
	ref.Condemned = slices.Clone(ref.Condemned)
	for _, list := range d.lists {
		ref.Condemned = append(ref.Condemned, list.name)
	}
	_, err = d.graph.swap(context.WithoutCancel(ctx), ref)
	switch {
	case errors.Is(err, storage.ErrRefused):
		// If a copy of the swap did land, the next attempt finds these lists and carries them out too.
		return nil, ErrMoved
	case err != nil:
		return nil, unwritableList(err)
	}
	return ref.Condemned, nil
}

// write stores the lists that have no name. It returns ErrMoved if another cleanup deletes one meanwhile.
func (d *Draft) write(ctx context.Context) error {
	ctx = storage.WithReserve(ctx)
	for _, list := range d.lists {
		if list.name != "" {
			continue
		}
		name := "condemned/" + NewID() + ".json"
		err := WriteObject(ctx, d.graph, condemnedFormat, name, &condemned{list.keys})
		if err != nil {
			return unwritableList(err)
		}
		err = d.graph.Store.Sync(ctx, []string{name})
		if errors.Is(err, fs.ErrNotExist) {
			return ErrMoved
		}
		if err != nil {
			return unwritableList(err)
		}
		list.name = name
	}
	return nil
}

func unwritableList(cause error) error {
	return fault.Internal(cause, "the list of files to delete cannot be written")
}

// Retire deletes what is left of a list that main names, then the list, and
// then its name. The files in deleted are known to be gone.
func (g *Graph) Retire(ctx context.Context, list string, deleted map[string]bool) error {
	keys, err := g.ReadCondemned(ctx, list)
	if err != nil {
		return err
	}
	if err := g.Store.Delete(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return deleted[key] })); err != nil {
		return err
	}
	if err := g.Store.Delete(ctx, []string{list}); err != nil {
		return err
	}
	for {
		ref, err := g.awaitGate(ctx, "")
		if err != nil || !slices.Contains(ref.Condemned, list) {
			return err
		}
		ref.Condemned, ref.Gate = slices.DeleteFunc(ref.Condemned, func(name string) bool { return name == list }), nil
		if _, err := g.swap(ctx, ref); !errors.Is(err, storage.ErrRefused) {
			return err
		}
	}
}

// ReadCondemned returns a list's keys. A list is deleted after its files, so a
// missing one has none left.
func (g *Graph) ReadCondemned(ctx context.Context, list string) ([]string, error) {
	read, err := ReadObject(ctx, g, condemnedFormat, list)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return read.Keys, nil
}

// Lost returns those of keys that a cleanup up to ref has deleted or may yet.
// A file that is in no unfinished list and exists afterwards is safe, because a
// later cleanup must swap main before it deletes, which spoils a swap from ref.
func (t *Txn) Lost(ctx context.Context, ref Ref, keys []string) (map[string]bool, error) {
	lost := map[string]bool{}
	if t.knownEpoch && ref.Epoch == t.epoch {
		return lost, nil
	}
	doomed := map[string]bool{}
	for _, list := range ref.Condemned {
		listed, err := t.graph.ReadCondemned(ctx, list)
		if err != nil {
			return nil, err
		}
		for _, key := range listed {
			doomed[key] = true
		}
	}
	gone, err := pipeline.Map(ctx, keys, existenceProbes, func(ctx context.Context, key string) (bool, error) {
		if doomed[key] {
			return true, nil
		}
		file, err := t.graph.Store.Open(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		if err != nil {
			return false, fmt.Errorf("check a staged file: %w", err)
		}
		return false, file.Close()
	})
	for i := range gone {
		if gone[i] {
			lost[keys[i]] = true
		}
	}
	return lost, err
}
