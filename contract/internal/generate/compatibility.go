package generate

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// breakingChanges lists what would stop a client of the released declarations
// from working with a server of the current ones. All that the client may send
// must still be taken. All that it reads must still be there, in the same kind:
// it lets new fields, new enum values and wider bounds pass.
func breakingChanges(released, current Model) (found findings) {
	sent, received := map[string]bool{}, map[string]bool{}
	for name, was := range sorted(released.Routes) {
		released.reach(was.Query, sent)
		released.reach(was.Request.Shape, sent)
		released.reach(was.Result.Shape, received)
		now, ok := current.Routes[name]
		if now.Request.MaxBytes > was.Request.MaxBytes {
			now.Request.MaxBytes = was.Request.MaxBytes
		}
		if was.Query == nil {
			now.Query = nil
		}
		if !ok || !bytes.Equal(compact(was), compact(now)) {
			found.add("the route %s was removed or changed", name)
		}
	}
	if current.MaxDepth < released.MaxDepth || current.MaxBytes < released.MaxBytes {
		found.add("the limit on depth or size was lowered")
	}
	for name, was := range sorted(released.Texts) {
		now := current.Texts[name]
		if was.Says, now.Says = "", ""; !bytes.Equal(compact(was), compact(now)) {
			found.add("the rule %q was removed or changed", name)
		}
	}

	for name, fields := range sorted(released.Types) {
		if current.Types[name] == nil {
			found.add("%s was removed", name)
			continue
		}
		// A type that no route carries may travel either way between other programs.
		sends, reads := sent[name] || !received[name], received[name] || !sent[name]
		after := byName(current.Types[name])
		for _, was := range fields {
			if now, ok := after[was.Name]; !ok {
				found.add("%s.%s was removed", name, was.Name)
			} else if change := fieldChange(was, now, sends, reads); change != "" {
				found.add("%s.%s %s", name, was.Name, change)
			}
			delete(after, was.Name)
		}
		for field, added := range sorted(after) {
			if sends && !added.Optional {
				found.add("%s.%s is new and required", name, field)
			}
		}
	}
	return found
}

// reach marks the types that a shape holds.
func (m Model) reach(s *shape.Shape, reached map[string]bool) {
	if s == nil || reached[s.Name] {
		return
	}
	m.reach(s.Item, reached)
	if s.Kind == shape.Object {
		reached[s.Name] = true
		for _, f := range m.Types[s.Name] {
			m.reach(f.Shape, reached)
		}
	}
}

func fieldChange(was, now shape.Field, sends, reads bool) string {
	switch {
	case sends && (was.Optional && !now.Optional || was.Nullable && !now.Nullable):
		return "may no longer be absent or null"
	case reads && (now.Optional && !was.Optional || now.Nullable && !was.Nullable):
		return "may now be absent or null"
	case sends && (now.AtMost != "" && now.AtMost != was.AtMost || now.NullWhen != nil && (was.NullWhen == nil || *now.NullWhen != *was.NullWhen)):
		return "is newly tied to another field"
	}
	return shapeChange(was.Shape, now.Shape, sends)
}

func shapeChange(was, now *shape.Shape, sends bool) string {
	lower := func(was, now int) bool { return now != 0 && (was == 0 || now < was) }
	inward := func(was, now *shape.Bound, sign int) bool {
		return now != nil && (was == nil || now.Int().Cmp(was.Int()) == sign)
	}
	switch {
	case was.Kind != now.Kind, was.Kind == shape.Object && was.Name != now.Name:
		return "has another type"
	case was.Const != now.Const:
		return "has another version or constant"
	case now.Enum != nil && slices.ContainsFunc(was.Enum, func(value string) bool { return !slices.Contains(now.Enum, value) }):
		return "lost a value"
	case sends && (now.Enum != nil && was.Enum == nil || cmp.Or(now.Text, was.Text) != was.Text || now.Distinct && !was.Distinct ||
		lower(was.MaxBytes, now.MaxBytes) || lower(was.MaxItems, now.MaxItems) || lower(was.MaxEncoded, now.MaxEncoded) ||
		inward(was.Min, now.Min, 1) || inward(was.Max, now.Max, -1)):
		return "has tighter bounds"
	case was.Item != nil:
		return shapeChange(was.Item, now.Item, sends)
	}
	return ""
}
