// Package shape derives from a Go declaration which JSON it admits, and checks
// JSON against that. The schemas and the other languages' clients are generated
// from the same shapes.
package shape

import "math/big"

// The limits on any document.
const (
	MaxDepth = 64
	MaxBytes = 32 << 20
)

// Kind is a sort of JSON value.
type Kind string

// The kinds. A Map has any keys, and an Object has declared ones.
const (
	Any     Kind = "any"
	Null    Kind = "null"
	Boolean Kind = "boolean"
	Integer Kind = "integer"
	Number  Kind = "number"
	String  Kind = "string"
	List    Kind = "list"
	Map     Kind = "map"
	Object  Kind = "object"
)

// Shape is the set of values that one place in a document admits.
type Shape struct {
	Kind Kind `json:"kind"`
	// Name is that of a declared object or enum.
	Name string `json:"name,omitzero"`

	Const string   `json:"const,omitzero"`
	Enum  []string `json:"enum,omitzero"`
	// Text names one of Texts.
	Text string `json:"text,omitzero"`
	// MaxBytes bounds a string's UTF-8.
	MaxBytes int `json:"max_bytes,omitzero"`

	Min *Bound `json:"min,omitzero"`
	Max *Bound `json:"max,omitzero"`

	// Item is the shape of a list's elements or a map's values.
	Item     *Shape `json:"item,omitzero"`
	MaxItems int    `json:"max_items,omitzero"`
	Distinct bool   `json:"distinct,omitzero"`
	// MaxEncoded bounds a map's JSON, written with no white space and the shortest escapes.
	MaxEncoded int `json:"max_encoded,omitzero"`

	Fields []Field `json:"-"`
}

// Field is one member of an object.
type Field struct {
	Name     string `json:"name"`
	Optional bool   `json:"optional,omitzero"`
	Nullable bool   `json:"nullable,omitzero"`
	Shape    *Shape `json:"shape"`
	// NullWhen makes the field null exactly when another has a value.
	NullWhen *Condition `json:"null_when,omitzero"`
	// AtMost names another integer field, which this one may not exceed.
	AtMost string `json:"at_most,omitzero"`

	// Origin is where the field is declared, as "Type.Field".
	Origin string `json:"-"`
}

// Condition is a string field having a value.
type Condition struct {
	Field string `json:"field"`
	Value string `json:"value"`
}

// Bound is an inclusive limit. It is written as a string, which every JSON parser keeps exact.
type Bound big.Int

// Int returns the limit.
func (b *Bound) Int() *big.Int { return (*big.Int)(b) }

// MarshalText writes the limit in decimal.
func (b *Bound) MarshalText() ([]byte, error) { return b.Int().MarshalText() }

// UnmarshalText reads a limit.
func (b *Bound) UnmarshalText(text []byte) error { return b.Int().UnmarshalText(text) }
