package attached_test

import (
	"testing"

	"github.com/graphkeep/graphkeep/internal/warehouse/warehousetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	warehousetest.Run(t, func(t *testing.T) warehousetest.Subject {
		l := chosenLake(t)
		l.keepJournals()
		a, b := l.filled("a"), l.filled("b")
		byKey := map[string]*lakeTable{a.key: a, b.key: b}
		return warehousetest.Subject{
			Warehouse: l.catalog(warehousetest.Nonce), Keys: []string{a.key, b.key},
			Append: func(key string) { byKey[key].add(1) },
			Recreate: func(key string) {
				byKey[key].drop()
				l.create(byKey[key].id[1])
			},
		}
	})
}
