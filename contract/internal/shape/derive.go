package shape

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

var derived sync.Map // reflect.Type to *Shape

// Of returns the shape of a Go type, which must not hold itself. The caller must not change it.
func Of(t reflect.Type) (*Shape, error) {
	if known, ok := derived.Load(t); ok {
		return known.(*Shape), nil
	}
	s, err := derive(t, 0)
	if err == nil {
		derived.Store(t, s)
	}
	return s, err
}

func derive(t reflect.Type, depth int) (s *Shape, err error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("%s nests too deeply", t)
	}
	if t.Kind() == reflect.Pointer {
		return derive(t.Elem(), depth+1)
	}
	switch zero := reflect.Zero(t).Interface().(type) {
	case jsontext.Value:
		return &Shape{Kind: Any}, nil
	case time.Time:
		return &Shape{Kind: String, Text: "timestamp"}, nil
	case interface{ Values() []string }:
		return &Shape{Kind: String, Name: t.Name(), Enum: zero.Values()}, nil
	case encoding.TextMarshaler:
		if t.Size() == 0 {
			text, err := zero.MarshalText()
			return &Shape{Kind: String, Const: string(text)}, err
		}
		return &Shape{Kind: String}, nil
	}

	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return &Shape{Kind: Boolean}, nil
	case kind == reflect.String:
		return &Shape{Kind: String}, nil
	case kind == reflect.Float64:
		return &Shape{Kind: Number}, nil
	case kind == reflect.Int, kind == reflect.Int32, kind == reflect.Int64:
		return integers(new(big.Int).Lsh(big.NewInt(-1), uint(t.Bits()-1)), t.Bits()), nil
	case kind == reflect.Uint32, kind == reflect.Uint64:
		return integers(new(big.Int), t.Bits()), nil
	case kind == reflect.Slice:
		s = &Shape{Kind: List}
		s.Item, err = derive(t.Elem(), depth+1)
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		s = &Shape{Kind: Map}
		s.Item, err = derive(t.Elem(), depth+1)
	case kind == reflect.Struct && t.NumField() == 0:
		return &Shape{Kind: Null}, nil
	case kind == reflect.Struct:
		s = &Shape{Kind: Object, Name: t.Name()}
		if s.Fields, err = fieldsOf(t, depth); err == nil {
			err = s.checkRelations()
		}
	default:
		err = fmt.Errorf("%s has no form on the wire", t)
	}
	return s, err
}

func integers(lowest *big.Int, bits int) *Shape {
	highest := new(big.Int).Lsh(big.NewInt(1), uint(bits))
	highest.Add(highest, lowest).Sub(highest, big.NewInt(1))
	return &Shape{Kind: Integer, Min: (*Bound)(lowest), Max: (*Bound)(highest)}
}

// fieldsOf lists a struct's fields, with those of an embedded struct in its place.
func fieldsOf(t reflect.Type, depth int) (fields []Field, err error) {
	for declared := range t.Fields() {
		name, options, _ := strings.Cut(declared.Tag.Get("json"), ",")
		field := Field{Name: name, Optional: options == "omitzero", Origin: t.Name() + "." + declared.Name}
		switch {
		case declared.Anonymous && name == "":
			embedded, err := fieldsOf(declared.Type, depth+1)
			if err == nil {
				err = constrainEmbedded(embedded, declared.Tag.Get("rule"))
			}
			if err != nil {
				return nil, err
			}
			fields = append(fields, embedded...)
			continue
		case name == "-" || !declared.IsExported():
			continue
		case name == "" || options != "" && !field.Optional:
			return nil, fmt.Errorf("%s: the json tag must give a name, and no option but omitzero", field.Origin)
		}
		if field.Shape, err = derive(declared.Type, depth+1); err == nil {
			field.Nullable = declared.Type.Kind() == reflect.Pointer
			err = field.constrain(declared.Tag.Get("rule"))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.Origin, err)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// Index returns the position of an object's field, or -1.
func (s *Shape) Index(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// checkRelations makes sure that a rule between two fields always has both to look at.
func (s *Shape) checkRelations() error {
	always := func(name string, kind Kind) bool {
		i := s.Index(name)
		return i >= 0 && s.Fields[i].Shape.Kind == kind && !s.Fields[i].Optional && !s.Fields[i].Nullable
	}
	for _, f := range s.Fields {
		if f.NullWhen != nil && !always(f.NullWhen.Field, String) || f.AtMost != "" && (!always(f.Name, Integer) || !always(f.AtMost, Integer)) {
			return fmt.Errorf("%s: its rule needs a field that %s does not always have", f.Origin, s.Name)
		}
	}
	return nil
}
