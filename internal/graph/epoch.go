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

const existenceProbes = 32

var condemnedFormat = storage.Format[condemned]{Name: "condemned list", Version: 1}

type condemned struct {
	Keys []string `json:"keys"`
}

// Condemn lists files for deletion and raises the floor, if main is still at
// ref, and otherwise returns ErrMoved. It opens the gate, and returns all the
// lists that main then names. Only after it may the files be deleted.
func (g *Graph) Condemn(ctx context.Context, ref Ref, floor uint64, keys []string) ([]string, error) {
	list := "condemned/" + NewID() + ".json"
	err := WriteObject(ctx, g, condemnedFormat, list, &condemned{keys})
	if err == nil {
		err = g.Store.Sync(ctx, []string{list})
	}
	if err == nil {
		ref.Floor, ref.Epoch, ref.Gate = max(ref.Floor, floor), ref.Epoch+1, nil
		ref.Condemned = append(slices.Clone(ref.Condemned), list)
		_, err = g.swap(context.WithoutCancel(ctx), ref)
	}
	switch {
	case errors.Is(err, storage.ErrRefused):
		// If a copy of the swap did land, the next attempt finds this list and carries it out too.
		return nil, ErrMoved
	case err != nil:
		return nil, fault.Internal(err, "the list of files to delete cannot be written")
	}
	return ref.Condemned, nil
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
