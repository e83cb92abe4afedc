package shape

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Violation is the first rule that a document breaks. It never repeats a value.
type Violation struct{ Path, Rule string }

func broken(format string, args ...any) *Violation {
	return &Violation{Rule: fmt.Sprintf(format, args...)}
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_]{1,64}$`)

// Under moves the violation into the member of an object that has a name.
func (v *Violation) Under(name string) *Violation {
	if !plainName.MatchString(name) {
		name = fmt.Sprintf("%.64q", name)
	}
	return v.prefix(name)
}

func (v *Violation) prefix(step string) *Violation {
	if v.Path != "" && v.Path[0] != '[' {
		step += "."
	}
	v.Path = step + v.Path
	return v
}

// Check reads a document once, building nothing, and returns nil if it has the shape.
func (s *Shape) Check(data []byte) *Violation {
	if len(data) > MaxBytes {
		return broken("is larger than the limit of %d MiB", MaxBytes>>20)
	}
	c := checker{data, jsontext.NewDecoder(bytes.NewBuffer(data))}
	if v := c.value(s); v != nil {
		return v
	}
	if _, err := c.ReadToken(); err != io.EOF { //nolint:errorlint // the decoder returns it bare
		return broken("has trailing data after the JSON value")
	}
	return nil
}

type checker struct {
	data []byte
	*jsontext.Decoder
}

// since returns the text of the value that was read after an offset.
func (c checker) since(offset int64) jsontext.Value {
	return bytes.TrimLeft(c.data[offset:c.InputOffset()], " \t\r\n:,")
}

func (c checker) token() (jsontext.Token, *Violation) {
	token, err := c.ReadToken()
	if err == nil {
		return token, nil
	}
	switch syntax, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return token, broken("is not valid JSON: it ends too soon")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return token, broken("is a repeated field").Under(syntax.JSONPointer.LastToken())
	case strings.Contains(syntax.Err.Error(), "UTF-8"):
		return token, broken("is not valid UTF-8")
	case strings.Contains(syntax.Err.Error(), "surrogate"):
		return token, broken("holds a lone surrogate")
	default:
		return token, broken("is not valid JSON at byte %d", syntax.ByteOffset+1)
	}
}

var (
	anything = &Shape{Kind: Any}
	// tokens gives the first tokens that each kind may have, and its name in a refusal.
	tokens = map[Kind]struct{ first, noun string }{
		Any: {`ntf0"[{`, "a value"}, Null: {"n", "null or absent"}, Boolean: {"tf", "true or false"},
		Integer: {"0", "an integer"}, Number: {"0", "a number"}, String: {`"`, "a string"},
		List: {"[", "a list"}, Map: {"{", "an object"}, Object: {"{", "an object"},
	}
)

func (c checker) value(s *Shape) *Violation {
	offset := c.InputOffset()
	token, v := c.token()
	switch kind := token.Kind(); {
	case v != nil:
		return v
	case strings.IndexByte(tokens[s.Kind].first, byte(kind)) < 0:
		if kind == 'n' {
			return broken("must be %s, not null", tokens[s.Kind].noun)
		}
		return broken("must be %s", tokens[s.Kind].noun)
	case c.StackDepth() > MaxDepth:
		return broken("is nested deeper than the limit of %d", MaxDepth)
	case s.Kind == String:
		return s.checkString(token.String())
	case s.Kind == Integer:
		return s.checkInteger(token.String())
	case kind == '0':
		return s.checkNumber(token.String())
	case s.Kind == Object:
		return c.object(s)
	case kind == '[':
		return c.list(s)
	case kind == '{':
		if v := c.members(func(string) *Violation { return c.value(s.item()) }); v != nil || s.MaxEncoded == 0 {
			return v
		}
		if compact := c.since(offset).Clone(); compact.Format() != nil || len(compact) > s.MaxEncoded {
			return broken("must be at most %d bytes as compact JSON", s.MaxEncoded)
		}
	}
	return nil
}

func (s *Shape) item() *Shape {
	if s.Item == nil {
		return anything
	}
	return s.Item
}

func (s *Shape) checkString(text string) *Violation {
	switch {
	case s.Const != "" && text != s.Const:
		return broken("must be %q", s.Const)
	case s.Enum != nil && !slices.Contains(s.Enum, text):
		return broken("must be one of %s", strings.Join(s.Enum, ", "))
	case s.MaxBytes > 0 && len(text) > s.MaxBytes:
		return broken("must be at most %d bytes of UTF-8", s.MaxBytes)
	case !Texts[s.Text].Admits(text):
		return broken("%s", Texts[s.Text].Says)
	}
	return nil
}

// longestInteger is the length of the longest 64-bit literal. Longer ones are refused unparsed.
const longestInteger = 20

func integer(literal string) *big.Int {
	n, _ := new(big.Int).SetString(literal, 10) // the caller has seen that it is digits
	return n
}

func (s *Shape) checkInteger(literal string) *Violation {
	if strings.ContainsAny(literal, ".eE") || literal == "-0" {
		return broken("must be an integer, with no fraction, exponent or negative zero")
	}
	if len(literal) <= longestInteger {
		if n := integer(literal); n.Cmp(s.Min.Int()) >= 0 && n.Cmp(s.Max.Int()) <= 0 {
			return nil
		}
	}
	return broken("must be from %s to %s", s.Min.Int(), s.Max.Int())
}

func (s *Shape) checkNumber(literal string) *Violation {
	x, err := strconv.ParseFloat(literal, 64)
	switch {
	case err != nil:
		return broken("must be within the range of a 64-bit float")
	case s.Min != nil && x < float64(s.Min.Int().Int64()):
		return broken("must be at least %s", s.Min.Int())
	case s.Max != nil && x > float64(s.Max.Int().Int64()):
		return broken("must be at most %s", s.Max.Int())
	}
	return nil
}

func (c checker) list(s *Shape) *Violation {
	seen := map[string]bool{}
	for i := 0; c.PeekKind() != ']'; i++ {
		offset := c.InputOffset()
		if v := c.value(s.item()); v != nil {
			return v.prefix("[" + strconv.Itoa(i) + "]")
		}
		if s.MaxItems > 0 && i == s.MaxItems {
			return broken("must have at most %d elements", s.MaxItems)
		}
		if s.Distinct {
			text := unquote(c.since(offset))
			if seen[text] {
				return broken("must not repeat an element")
			}
			seen[text] = true
		}
	}
	_, v := c.token()
	return v
}

func unquote(quoted jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, quoted) // the decoder has validated it
	return string(text)
}

// members calls read, which must consume the value, with each name of an object.
func (c checker) members(read func(name string) *Violation) *Violation {
	for {
		token, v := c.token()
		if v != nil || token.Kind() == '}' {
			return v
		}
		name := token.String()
		if v := read(name); v != nil {
			return v.Under(name)
		}
	}
}

func (c checker) object(s *Shape) *Violation {
	values := make([]jsontext.Value, len(s.Fields))
	v := c.members(func(name string) *Violation {
		i, offset := s.Index(name), c.InputOffset()
		if i < 0 {
			return broken("is an unknown field")
		}
		want := s.Fields[i].Shape
		if s.Fields[i].Nullable && c.PeekKind() == 'n' {
			want = anything
		}
		v := c.value(want)
		values[i] = c.since(offset)
		return v
	})
	if v != nil {
		return v
	}
	for i, f := range s.Fields {
		if values[i] == nil && !f.Optional {
			if f.Nullable {
				return broken("is required, though it may be null").Under(f.Name)
			}
			return broken("is required").Under(f.Name)
		}
	}
	for i, f := range s.Fields {
		if when := f.NullWhen; when != nil && (values[i].Kind() == 'n') != (unquote(values[s.Index(when.Field)]) == when.Value) {
			return broken("must be null exactly when %s is %q", when.Field, when.Value).Under(f.Name)
		}
		if f.AtMost != "" && integer(string(values[i])).Cmp(integer(string(values[s.Index(f.AtMost)]))) > 0 {
			return broken("must be at most %s", f.AtMost).Under(f.Name)
		}
	}
	return nil
}
