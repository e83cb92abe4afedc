package generate

import (
	"errors"
	"math/big"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

func TestWhatBreaksAReleasedClient(t *testing.T) {
	released := load(t).Model
	const request, answer = "ClaimWorkItemRequest", "ClaimWorkItemResult"
	field := func(typ, name string, change func(*shape.Field)) func(Model) {
		return func(m Model) {
			change(&m.Types[typ][slices.IndexFunc(m.Types[typ], func(f shape.Field) bool { return f.Name == name })])
		}
	}
	add := func(typ string, optional bool) func(Model) {
		return func(m Model) {
			m.Types[typ] = append(m.Types[typ], shape.Field{Name: "new", Optional: optional, Shape: &shape.Shape{Kind: shape.String}})
		}
	}
	limit := func(n int64) func(*shape.Field) {
		return func(f *shape.Field) { f.Shape.Max = (*shape.Bound)(big.NewInt(n)) }
	}
	for i, c := range []struct {
		change func(Model)
		breaks string
	}{
		{add(request, true), ""},
		{add(answer, false), ""},
		{add(request, false), "is new and required"},
		{add("RequestContext", false), "is new and required"},
		{field(request, "lease_ms", func(f *shape.Field) { f.Optional = true }), ""},
		{field(answer, "claimed", func(f *shape.Field) { f.Optional = true }), "may now be absent or null"},
		{field(answer, "kind", func(f *shape.Field) { f.Nullable = false }), ""},
		{field(request, "queue_ref", func(f *shape.Field) { f.Nullable = false }), "may no longer be absent or null"},
		{field(request, "max_tenant_in_flight", limit(8192)), ""},
		{field(request, "max_tenant_in_flight", limit(1024)), "has tighter bounds"},
		{field(request, "queue_ref", func(f *shape.Field) { f.Shape.Text = "nonblank" }), "has tighter bounds"},
		{field("SubmitWorkItemRequest", "depends_on", func(f *shape.Field) { f.Shape.Item.MaxBytes = 256 }), "has tighter bounds"},
		{field(request, "lease_ms", func(f *shape.Field) { f.AtMost = "now_ms" }), "is newly tied"},
		{field(answer, "reason", func(f *shape.Field) { f.Shape.Enum = append(f.Shape.Enum, "new") }), ""},
		{field(answer, "reason", func(f *shape.Field) { f.Shape.Enum = f.Shape.Enum[1:] }), "lost a value"},
		{field(answer, "claimed", func(f *shape.Field) { f.Shape.Kind = shape.String }), "has another type"},
		{func(m Model) { m.Texts["nonblank"] = m.Texts["printable"] }, `the rule "nonblank"`},
		{func(m Model) { delete(m.Types, "Artifact") }, "Artifact was removed"},
		{func(m Model) { m.Routes["New"] = m.Routes["Status"] }, ""},
		{func(m Model) { m.Routes["Status"] = m.Routes["Log"] }, "the route Status"},
	} {
		var current Model
		require.NoError(t, json.Unmarshal(compact(released), &current))
		c.change(current)
		if err := errors.Join(breakingChanges(released, current)...); c.breaks == "" {
			require.NoError(t, err, "change %d", i)
		} else {
			require.ErrorContains(t, err, c.breaks, "change %d", i)
		}
	}
}
