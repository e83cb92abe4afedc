// Package vectors builds documents on either side of each rule. A vector's
// verdict comes from how it was built, never from running a decoder on it.
package vectors

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// Vector is a document, and what every decoder must say of it.
type Vector struct {
	Name  string
	Type  string
	Body  string
	Valid bool
	// Path is the field that a refusal names. It is empty if the fault is in the JSON itself.
	Path string
}

// Every returns the vectors of every rule of every field of the types.
func Every(types []*shape.Shape) []Vector {
	return build(types, func(shape.Field) bool { return true })
}

// maxPublishedBytes keeps the few documents of a megabyte out of the published vectors.
const maxPublishedBytes = 8 << 10

// Published is Every without repetition: fields that are declared alike are tried once.
func Published(types []*shape.Shape) []Vector {
	// The bounds that the protocol spells out are shown on their own types, and the rest on the smallest that has them.
	size := func(s *shape.Shape) int {
		if s.Name == "DevelopmentLaneIntent" || s.Name == "ClaimWorkItemRequest" {
			return 0
		}
		return len(Sample(s))
	}
	types = slices.SortedStableFunc(slices.Values(types), func(a, b *shape.Shape) int { return cmp.Compare(size(a), size(b)) })
	seen := map[string]bool{}
	all := build(types, func(f shape.Field) bool {
		if f.Name = ""; f.Shape.Kind == shape.Object {
			f.Shape = &shape.Shape{Kind: shape.Object}
		}
		declaration, _ := json.Marshal(f) // a Field always encodes
		first := !seen[string(declaration)]
		seen[string(declaration)] = true
		return first
	})
	return slices.DeleteFunc(all, func(v Vector) bool { return len(v.Body) > maxPublishedBytes })
}

func build(types []*shape.Shape, wanted func(shape.Field) bool) (all []Vector) {
	for i, s := range types {
		add := func(name string, v variant) {
			all = append(all, Vector{name + ": " + v.name, s.Name, v.text, v.valid, v.path})
		}
		add(s.Name, valid("canonical", Sample(s)))
		if i == 0 {
			for _, v := range documentVariants(s) {
				add(s.Name, v)
			}
		}
		for _, f := range s.Fields {
			if wanted(f) {
				for _, v := range fieldVariants(s, f) {
					add(s.Name+"."+f.Name, v)
				}
			}
		}
	}
	return all
}

// Sample returns a valid value in canonical form.
func Sample(s *shape.Shape) string {
	switch s.Kind {
	case shape.Null:
		return "null"
	case shape.Boolean:
		return "true"
	case shape.Integer:
		return "1"
	case shape.Number:
		return "0.5"
	case shape.String:
		if s.Enum != nil {
			return quote(s.Enum[len(s.Enum)-1])
		}
		if examples, ok := texts[s.Text]; ok {
			return quote(examples.valid[0])
		}
		return quote(cmp.Or(s.Const, "a"))
	case shape.List:
		return "[" + Sample(s.Item) + "]"
	case shape.Map:
		return `{"k":` + Sample(s.Item) + "}"
	case shape.Object:
		return object(s, nil)
	}
	return `[18446744073709551615,"a",null]`
}

// object is an object's sample with some fields replaced, or left out if their text is empty.
func object(s *shape.Shape, replaced map[string]string) string {
	var members []string
	for _, f := range s.Fields {
		text, ok := replaced[f.Name]
		if !ok && f.Shape.Kind != shape.Null {
			text = fieldSample(f.Shape)
		}
		if text != "" {
			members = append(members, quote(f.Name)+":"+text)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// fieldSample is Sample, but within an integer's bounds.
func fieldSample(s *shape.Shape) string {
	if s.Kind == shape.Integer && s.Min.Int().Sign() > 0 {
		return s.Min.Int().String()
	}
	return Sample(s)
}

// agreeing is an object with one field replaced, and with the fields that are tied to it made to agree.
func agreeing(s *shape.Shape, name, text string) string {
	replaced := map[string]string{}
	for _, f := range s.Fields {
		switch when := f.NullWhen; {
		case when != nil && name == f.Name && text == "null":
			replaced[when.Field] = quote(when.Value)
		case when != nil && name == when.Field && text == quote(when.Value):
			replaced[f.Name] = "null"
		case f.AtMost != "" && name == f.Name:
			replaced[f.AtMost] = s.Fields[s.Index(f.AtMost)].Shape.Max.Int().String()
		}
	}
	maps.Copy(replaced, map[string]string{name: text})
	return object(s, replaced)
}

func fieldVariants(s *shape.Shape, f shape.Field) (all []variant) {
	values := append(variantsOf(f.Shape),
		judged("null", "null", f.Nullable || f.Shape.Kind == shape.Null || f.Shape.Kind == shape.Any),
		judged("absent", "", f.Optional))
	for _, v := range values {
		all = append(all, v.within(f.Name, agreeing(s, f.Name, v.text)))
	}
	if when := f.NullWhen; when != nil {
		all = append(all,
			invalid("null without "+when.Value, "").within(f.Name, object(s, map[string]string{f.Name: "null"})),
			invalid("set with "+when.Value, "").within(f.Name, object(s, map[string]string{when.Field: quote(when.Value)})))
	}
	if f.AtMost != "" {
		all = append(all, invalid("above "+f.AtMost, "").within(f.Name, object(s, map[string]string{f.Name: f.Shape.Max.Int().String()})))
	}
	return all
}

func documentVariants(s *shape.Shape) []variant {
	body, first := Sample(s), s.Fields[0]
	member := quote(first.Name) + ":" + Sample(first.Shape)
	upper := strings.ToUpper(first.Name)
	return []variant{
		valid("white space around", " \t\r\n"+body+"\n"),
		valid("an escape in a name", strings.Replace(body, "_", `\u005f`, 1)),
		invalid("an unknown field", "").within("unknown", `{"unknown":null,`+body[1:]),
		invalid("a name in upper case", "").within(upper, strings.Replace(body, first.Name, upper, 1)),
		malformed("a repeated field", "{"+member+","+body[1:]),
		malformed("a field repeated through an escape", "{"+strings.Replace(member, "_", `\u005f`, 1)+","+body[1:]),
		malformed("a second value", body+body),
		malformed("a trailing comma", body[:len(body)-1]+",}"),
		malformed("a comment", body+"//"),
		malformed("a byte order mark", "\ufeff"+body),
		malformed("a form feed", "\f"+body),
		malformed("cut short", body[:len(body)-1]),
		malformed("empty", ""),
		malformed("null", "null"),
		malformed("a list", "["+body+"]"),
	}
}
