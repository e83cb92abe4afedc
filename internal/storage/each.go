package storage

import (
	"context"
	"errors"
)

// Locator returns the store that holds a location, and its key there.
type Locator func(ctx context.Context, location string) (Objects, string, error)

// EachStore calls act once for each store that holds some of the locations, with their keys.
func EachStore(ctx context.Context, locate Locator, locations []string, act func(Objects, context.Context, []string) error) error {
	stores, keys := map[string]Objects{}, map[string][]string{}
	for _, location := range locations {
		store, key, err := locate(ctx, location)
		if err != nil {
			return err
		}
		base := store.Location("")
		stores[base], keys[base] = store, append(keys[base], key)
	}
	var failures error
	for base, store := range stores {
		failures = errors.Join(failures, act(store, ctx, keys[base]))
	}
	return failures
}
