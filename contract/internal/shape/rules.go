package shape

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Text is a rule for strings. Its patterns mean the same in Go, Python and
// ECMAScript. Python's $ also matches before a last newline, so a pattern that
// uses it comes with one that refuses newlines.
type Text struct {
	Says   string         `json:"says"`
	Match  *regexp.Regexp `json:"match,omitzero"`
	Refuse *regexp.Regexp `json:"refuse,omitzero"`
}

// Admits reports whether text follows the rule.
func (t Text) Admits(text string) bool {
	return (t.Match == nil || t.Match.MatchString(text)) && (t.Refuse == nil || !t.Refuse.MatchString(text))
}

func exactly(says, pattern string) Text {
	return Text{says, regexp.MustCompile("^(" + pattern + ")$"), regexp.MustCompile(`\n`)}
}

const (
	commonDay = `[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
	leapDay   = `([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29`
	clock     = `([01][0-9]|2[0-3]):[0-5][0-9]`
	// whiteSpace is Unicode's White_Space, which each language's own class strays from.
	whiteSpace = `\t-\r ` + "\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
)

// Texts holds the rules for strings, by name.
var Texts = map[string]Text{
	"nonblank":  {Says: "must not be empty or only white space", Match: regexp.MustCompile("[^" + whiteSpace + "]")},
	"printable": {Says: "must not be empty or hold a byte below 0x20", Refuse: regexp.MustCompile(`^$|[\x00-\x1f]`)},
	"relative": {
		Says:   `must be a relative locator, with no byte below 0x20, backslash, leading slash, or component that is empty, "." or ".."`,
		Refuse: regexp.MustCompile(`[\x00-\x1f\\]|(^|/)\.{0,2}(/|$)`),
	},
	"sha":         exactly("must be 40 or 64 lower-case hexadecimal digits", `[0-9a-f]{40}|[0-9a-f]{64}`),
	"fingerprint": exactly(`must be "v1:" and 64 lower-case hexadecimal digits`, `v1:[0-9a-f]{64}`),
	"digest":      exactly("must be 64 hexadecimal digits", `[0-9a-fA-F]{64}`),
	"ulid":        exactly("must be a canonical ULID: 26 upper-case Crockford base32 characters, the first at most 7", `[0-7][0-9A-HJKMNP-TV-Z]{25}`),
	"timestamp":   exactly("must be an RFC 3339 time", "("+commonDay+"|"+leapDay+")T"+clock+`:[0-5][0-9](\.[0-9]+)?(Z|[+-]`+clock+")"),
}

// shorthands names the rules that many fields share.
var shorthands = map[string]string{
	"opaque":  "printable,bytes=512",
	"locator": "relative,bytes=512",
	"ttl":     "min=1,max=604800000",        // a week
	"disk":    "min=1,max=1125899906842624", // 2^50
	"count":   "min=1,max=4294967296",       // 2^32
}

// constrain applies a rule tag. A later rule overrides an earlier one, and on a
// list the rules for strings apply to each element.
func (f *Field) constrain(tag string) error {
	for rule := range strings.FieldsFuncSeq(tag, func(r rune) bool { return r == ',' }) {
		if err := f.apply(rule); err != nil {
			return fmt.Errorf("rule %q: %w", rule, err)
		}
	}
	return nil
}

// constrainEmbedded applies the rule tag of an embedded struct, "FIELD:RULES", to one of its fields.
func constrainEmbedded(fields []Field, tag string) error {
	if tag == "" {
		return nil
	}
	name, rules, _ := strings.Cut(tag, ":")
	if i := (&Shape{Fields: fields}).Index(name); i >= 0 {
		return fields[i].constrain(rules)
	}
	return fmt.Errorf("rule %q: the embedded struct has no such field", tag)
}

func (f *Field) apply(rule string) (err error) {
	if long, ok := shorthands[rule]; ok {
		return f.constrain(long)
	}
	name, argument, _ := strings.Cut(rule, "=")
	s, text := f.Shape, f.Shape
	if s.Kind == List {
		text = s.Item
	}
	numeric := s.Kind == Integer || s.Kind == Number
	switch _, isText := Texts[rule]; {
	case rule == "nullable":
		f.Nullable = true
	case isText && text.Kind == String:
		text.Text = rule
	case name == "bytes" && text.Kind == String:
		text.MaxBytes, err = strconv.Atoi(argument)
	case name == "only" && text.Enum != nil:
		subset := strings.Split(argument, ":")
		if slices.ContainsFunc(subset, func(value string) bool { return !slices.Contains(text.Enum, value) }) {
			return fmt.Errorf("%s has no such value", text.Name)
		}
		text.Name, text.Enum = "", subset
	case name == "min" && numeric:
		s.Min = new(Bound)
		err = s.Min.UnmarshalText([]byte(argument))
	case name == "max" && numeric:
		s.Max = new(Bound)
		err = s.Max.UnmarshalText([]byte(argument))
	case name == "items" && s.Kind == List:
		s.MaxItems, err = strconv.Atoi(argument)
	case rule == "distinct" && s.Kind == List && text.Kind == String:
		s.Distinct = true
	case name == "encoded" && s.Kind == Map:
		s.MaxEncoded, err = strconv.Atoi(argument)
	case name == "nullwhen" && f.Nullable && !f.Optional:
		field, value, _ := strings.Cut(argument, ":")
		f.NullWhen = &Condition{field, value}
	case name == "atmost" && s.Kind == Integer:
		f.AtMost = argument
	default:
		return fmt.Errorf("there is no such rule for a field of kind %s", s.Kind)
	}
	return err
}
