package vectors

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// variant is a JSON text to try in one place.
type variant struct {
	name, text string
	valid      bool
	// path leads from that place to the fault, if located says that there is one to name.
	path    string
	located bool
}

func judged(name, text string, valid bool) variant {
	return variant{name: name, text: text, valid: valid, located: !valid}
}

func valid(name, text string) variant { return judged(name, text, true) }

func invalid(name, text string) variant { return judged(name, text, false) }

func malformed(name, text string) variant { return variant{name: name, text: text} }

// within returns the variant as seen from the list or object that holds it.
func (v variant) within(step, text string) variant {
	if v.text = text; v.located {
		if v.path != "" && v.path[0] != '[' {
			step += "."
		}
		v.path = step + v.path
	}
	return v
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // the examples are valid UTF-8
	return string(quoted)
}

func hex(n int) string { return strings.Repeat("a1", n)[:n] }

// texts holds examples for each of shape.Texts. The first valid one is the sample.
var texts = map[string]struct{ valid, invalid []string }{
	"nonblank":  {[]string{"a", " a ", "\x1c", "\ufeff", "\u200b", "\x00"}, []string{"", " ", "\t\n\v\f\r", "\u0085", "\u00a0\u2003\u2028\u3000"}},
	"printable": {[]string{"a", " ", "\x7f", "\u0085", "\u2028"}, []string{"", "\x00", "a\x1f", "a\n", "\n", "a\tb"}},
	"relative": {
		[]string{"a", "a/b", "...", ".a/b..", "a/ /b", "C:/a"},
		[]string{"", "/a", "a/", "a//b", ".", "..", "./a", "a/./b", "a/../b", "a/..", `a\b`, "a\n", "a\x00"},
	},
	"sha":         {[]string{hex(40), hex(64)}, []string{"", hex(39), hex(41), hex(63), hex(65), hex(39) + "A", hex(39) + "g", hex(39) + "\u0661", hex(40) + "\n"}},
	"fingerprint": {[]string{"v1:" + hex(64)}, []string{hex(64), "v1:" + hex(63), "v1:" + hex(65), "v2:" + hex(64), "v1:" + hex(63) + "A", "v1:" + hex(64) + "\n", " v1:" + hex(64)}},
	"digest":      {[]string{hex(64), strings.ToUpper(hex(64))}, []string{"", hex(63), hex(65), hex(63) + "g", hex(64) + "\n"}},
	"ulid": {
		[]string{"01JC0000000000000000000000", "7ZZZZZZZZZZZZZZZZZZZZZZZZZ"},
		[]string{"", "01jc0000000000000000000000", "80000000000000000000000000", "01JC000000000000000000000U", "01JC000000000000000000000", "01JC0000000000000000000000\n"},
	},
	"timestamp": {
		[]string{"2026-01-31T23:59:59Z", "2000-02-29T00:00:00.123456789-23:59"},
		[]string{"2026-01-31", "1900-02-29T00:00:00Z", "2026-04-31T00:00:00Z", "2026-01-31T24:00:00Z", "2026-01-31 00:00:00Z", "2026-01-31T00:00:00"},
	},
}

// variantsOf returns values on both sides of each rule of a shape.
func variantsOf(s *shape.Shape) (all []variant) {
	switch s.Kind {
	case shape.Null:
		return []variant{invalid("a string", `"a"`), invalid("an object", "{}")}
	case shape.Boolean:
		return []variant{valid("false", "false"), invalid("a number", "1"), invalid("a string", `"true"`), malformed("capitalized", "True")}
	case shape.Integer:
		return integerVariants(s)
	case shape.Number:
		return []variant{
			valid("an integer", "1"), valid("an exponent", "25E-2"), judged("negative", "-0.5", s.Min == nil || s.Min.Int().Sign() < 0),
			invalid("too large", "1e999"), invalid("a string", `"0.5"`), invalid("a boolean", "true"), malformed("NaN", "NaN"), malformed("infinity", "Infinity"),
		}
	case shape.String:
		return stringVariants(s)
	case shape.List:
		return listVariants(s)
	case shape.Map:
		return mapVariants(s)
	case shape.Object:
		return []variant{invalid("a list", "[]"), invalid("an unknown field", "").within("unknown", `{"unknown":1,`+Sample(s)[1:])}
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	return []variant{
		valid("any value", `{"__proto__":{"":[-9223372036854775809,1.5,false]}}`), valid("nested", nested(shape.MaxDepth-8)),
		malformed("nested too deeply", nested(shape.MaxDepth)), malformed("a repeated key", `{"a":1,"a":1}`),
		malformed("a lone surrogate in a key", `{"\udc00":1}`), invalid("too large a number", "-1e999"),
	}
}

func integerVariants(s *shape.Shape) []variant {
	lowest, highest, sample := s.Min.Int(), s.Max.Int(), fieldSample(s)
	const inexact = 1<<53 + 1
	return []variant{
		valid("the lowest", lowest.String()), invalid("below the lowest", new(big.Int).Sub(lowest, big.NewInt(1)).String()),
		valid("the highest", highest.String()), invalid("above the highest", new(big.Int).Add(highest, big.NewInt(1)).String()),
		judged("past a float's precision", strconv.Itoa(inexact), highest.Cmp(big.NewInt(inexact)) >= 0),
		invalid("a string", quote(sample)), invalid("a boolean", "true"), invalid("a fraction", sample+".0"),
		invalid("an exponent", "1e3"), invalid("negative zero", "-0"), malformed("a leading zero", "01"), malformed("a plus", "+1"),
	}
}

func stringVariants(s *shape.Shape) []variant {
	all := []variant{invalid("a number", "1"), invalid("an object", "{}")}
	try := func(valid bool, examples ...string) {
		for _, text := range examples {
			all = append(all, judged(strconv.QuoteToASCII(text), quote(text), valid))
		}
	}
	switch {
	case s.Const != "":
		try(false, "", "0", s.Const+" ")
	case s.Enum != nil:
		try(true, s.Enum...)
		try(false, "", strings.ToUpper(s.Enum[0]), s.Enum[0]+"\n")
	case s.Text != "":
		try(true, texts[s.Text].valid...)
		try(false, texts[s.Text].invalid...)
	default:
		try(true, "", "\x00\n\"\\")
		all = append(all, valid("a surrogate pair", `"\ud83d\uDE00"`), malformed("a lone high surrogate", `"\ud83d"`),
			malformed("a lone low surrogate", `"\ude00a"`), malformed("invalid UTF-8", "\"\xff\""), malformed("overlong UTF-8", "\"\xc0\xaf\""),
			malformed("a surrogate in UTF-8", "\"\xed\xa0\x80\""), malformed("a raw newline", "\"\n\""), malformed("an unknown escape", `"\x41"`))
	}
	if s.MaxBytes > 0 {
		for _, character := range []string{"a", "é", "😀"} {
			for _, n := range []int{s.MaxBytes / len(character), s.MaxBytes/len(character) + 1} {
				all = append(all, judged(fmt.Sprintf("%d of %s", n, character), quote(strings.Repeat(character, n)), n*len(character) <= s.MaxBytes))
			}
		}
		all = append(all, valid("the limit, in escapes", `"`+strings.Repeat(`\u00e9`, min(s.MaxBytes/2, 256))+`"`))
	}
	return all
}

func listVariants(s *shape.Shape) []variant {
	item := Sample(s.Item)
	all := []variant{valid("empty", "[]"), invalid("an object", "{}"), judged("a repeated element", "["+item+","+item+"]", !s.Distinct)}
	for _, v := range append(variantsOf(s.Item), judged("null", "null", s.Item.Kind == shape.Any)) {
		v.name = "element: " + v.name
		all = append(all, v.within("[0]", "["+v.text+"]"))
	}
	if s.MaxItems > 0 {
		items := slices.Repeat([]string{item}, s.MaxItems+1)
		for i := 0; s.Distinct && i < len(items); i++ {
			items[i] = quote(strconv.Itoa(i))
		}
		all = append(all, valid("the most elements", "["+strings.Join(items[1:], ",")+"]"), invalid("too many elements", "["+strings.Join(items, ",")+"]"))
	}
	return all
}

func mapVariants(s *shape.Shape) []variant {
	all := []variant{valid("empty", "{}"), invalid("a list", "[]")}
	for _, v := range append(variantsOf(s.Item), judged("null", "null", s.Item.Kind == shape.Any)) {
		v.name = "value: " + v.name
		all = append(all, v.within("k", `{"k":`+v.text+"}"))
	}
	if s.MaxEncoded > 0 && s.Item.Kind == shape.Any {
		const compact, spacious = `{"k":[1.50,"é\n\u0001/"]}`, `{ "k" : [ 1.50 , "\u00e9\u000a\u0001\/%s" ] }`
		room := s.MaxEncoded - len(compact)
		all = append(all, valid("the largest", fmt.Sprintf(spacious, strings.Repeat("a", room))), invalid("too large", fmt.Sprintf(spacious, strings.Repeat("a", room+1))))
	}
	return all
}
