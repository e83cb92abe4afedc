package tables_test

import (
	"fmt"
	"testing"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func BenchmarkOneRowLoad(b *testing.B) {
	g := testkit.NewGraph(b, "nodes: {Doc: {properties: {a: long, b: string, c: double, d: long}}}")
	for n := 0; b.Loop(); n++ {
		g.Load(0, fmt.Sprintf(`{"type":"Doc","id":"%09d","data":{"a":1,"b":"x","c":0.5,"d":2}}`, n))
	}
}
