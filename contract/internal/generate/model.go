// Package generate derives every artifact of the contract from its
// declarations, and holds the gate that checks the committed ones.
package generate

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/shape"
	"github.com/graphkeep/graphkeep/contract/internal/source"
)

// Rules is all that a decoder needs. The other languages' clients carry it.
type Rules struct {
	MaxDepth int                      `json:"max_depth"`
	MaxBytes int                      `json:"max_bytes"`
	Texts    map[string]shape.Text    `json:"texts"`
	Types    map[string][]shape.Field `json:"types"`
}

// Model is the declarations as data, without their comments.
type Model struct {
	Rules
	Routes map[string]Route `json:"routes"`
}

// Route is a contract.Route with shapes for its types.
type Route struct {
	Verb    string       `json:"verb"`
	Path    string       `json:"path"`
	Action  string       `json:"action,omitzero"`
	Open    bool         `json:"open,omitzero"`
	Accepts bool         `json:"accepts,omitzero"`
	Query   *shape.Shape `json:"query,omitzero"`
	Request Body         `json:"request,omitzero"`
	Result  Body         `json:"result"`
}

// Body is a contract.Body with a shape for its type.
type Body struct {
	Media    string       `json:"media"`
	Shape    *shape.Shape `json:"shape,omitzero"`
	MaxBytes int          `json:"max_bytes,omitzero"`
}

// Declarations is the model, with what else the artifacts are made from.
type Declarations struct {
	Model
	source    *source.Package
	objects   []*shape.Shape
	enums     map[string][]string
	summaries map[string]string
}

// Load returns the declarations that this program was compiled with. root is their checkout.
func Load(root string) (d *Declarations, err error) {
	d = &Declarations{enums: map[string][]string{}, summaries: map[string]string{}, Model: Model{
		Rules{shape.MaxDepth, shape.MaxBytes, shape.Texts, map[string][]shape.Field{}}, map[string]Route{},
	}}
	if d.source, err = source.Read(filepath.Join(root, "contract")); err != nil {
		return nil, err
	}
	of := func(t reflect.Type) (s *shape.Shape) {
		if t != nil && err == nil {
			if s, err = shape.Of(t); err == nil {
				d.add(s)
			}
		}
		return s
	}
	for _, t := range contract.Types() {
		of(t)
	}
	for _, r := range contract.Routes() {
		if _, taken := d.Routes[r.Name]; taken {
			return nil, fmt.Errorf("two routes are named %s", r.Name)
		}
		d.summaries[r.Name], d.Routes[r.Name] = r.Summary, Route{
			r.Verb, r.Path, r.Action, r.Open, r.Accepts, of(r.Query),
			Body{r.Request.Media, of(r.Request.Type), r.Request.MaxBytes}, Body{r.Result.Media, of(r.Result.Type), 0},
		}
	}
	slices.SortFunc(d.objects, func(a, b *shape.Shape) int { return strings.Compare(a.Name, b.Name) })
	return d, err
}

func (d *Declarations) add(s *shape.Shape) {
	switch _, known := d.Types[s.Name]; {
	case s.Item != nil:
		d.add(s.Item)
	case s.Enum != nil && s.Name != "":
		d.enums[s.Name] = s.Enum
	case s.Kind == shape.Object && !known:
		d.Types[s.Name], d.objects = s.Fields, append(d.objects, s)
		for _, f := range s.Fields {
			d.add(f.Shape)
		}
	}
}

// Objects returns the shape of each declared type, by name.
func (d *Declarations) Objects() []*shape.Shape { return d.objects }

// Digest identifies the declarations.
func (m Model) Digest() string { return digest(pretty(m)) }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

const graphPrefix = "/graphs/{graph}"

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func parametersOf(path string) (names []string) {
	for _, match := range pathParameter.FindAllStringSubmatch(path, -1) {
		names = append(names, match[1])
	}
	return names
}

// clientRoutes yields the routes of a graph, with paths that start there, or else
// the other routes. A form is left to an HTTP library: the clients load NDJSON.
func (m Model) clientRoutes(ofGraph bool) iter.Seq2[string, Route] {
	return func(yield func(string, Route) bool) {
		for name, r := range sorted(m.Routes) {
			var under bool
			if r.Path, under = strings.CutPrefix(r.Path, graphPrefix); under == ofGraph && r.Request.Media != contract.MediaForm && !yield(name, r) {
				return
			}
		}
	}
}

func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

// compact is for this package's own types, which always encode.
func compact(v any) []byte {
	data, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// lineWidth is the longest value that pretty keeps on one line.
const lineWidth = 200

// pretty writes JSON with about one field or vector on a line, so that a change is a small diff.
func pretty(v any) []byte { return append(indent(nil, compact(v), "\n"), '\n') }

func indent(out []byte, value jsontext.Value, margin string) []byte {
	kind := value.Kind()
	if len(value) <= lineWidth || kind != '{' && kind != '[' {
		return append(out, value...)
	}
	// The value is compact's, so reading it cannot fail.
	decoder := jsontext.NewDecoder(bytes.NewReader(value))
	_, _ = decoder.ReadToken()
	for separator := value[0]; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; separator = ',' {
		out = append(append(out, separator), margin+" "...)
		element, _ := decoder.ReadValue()
		if kind == '[' && element.Kind() == '{' {
			out = append(out, element...)
			continue
		}
		if kind == '{' {
			out = append(append(out, element...), ": "...)
			element, _ = decoder.ReadValue()
		}
		out = indent(out, element, margin+" ")
	}
	return append(append(out, margin...), value[len(value)-1])
}
