package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The namespaces of the tables that a schema declares.
const (
	NodeNamespace = "node"
	EdgeNamespace = "edge"
)

// The columns that precede a type's properties.
const (
	IDColumn  = "id"
	SrcColumn = "src"
	DstColumn = "dst"
)

const maxVectorLength = 65536

// Type declares one node or edge table.
type Type struct {
	Key        string     `json:"key"`
	From       string     `json:"from,omitzero"`
	To         string     `json:"to,omitzero"`
	Indexed    bool       `json:"indexed"`
	Properties []Property `json:"properties"`
}

// Property is one declared column.
type Property struct {
	Name string    `json:"name"`
	Type ValueType `json:"type"`
}

// Scalar is a type of single values.
type Scalar string

// The scalars.
const (
	String    Scalar = "string"
	Bool      Scalar = "bool"
	Int       Scalar = "int"
	Long      Scalar = "long"
	Float     Scalar = "float"
	Double    Scalar = "double"
	Date      Scalar = "date"
	Timestamp Scalar = "timestamp"
	Blob      Scalar = "blob"
)

var scalars = []Scalar{String, Bool, Int, Long, Float, Double, Date, Timestamp, Blob}

// ValueType is a scalar, a list of scalars, or a vector: a list of Length floats.
type ValueType struct {
	Scalar   Scalar
	List     bool
	Length   int
	Nullable bool
}

// promotions are the changes of type that Iceberg makes without rewriting a file.
var promotions = map[Scalar]Scalar{Int: Long, Float: Double}

// Within reports whether a column can become one of a wider type, or is one already.
func (v ValueType) Within(wider ValueType) bool {
	return (v.Scalar == wider.Scalar || promotions[v.Scalar] == wider.Scalar) &&
		v.List == wider.List && v.Length == wider.Length && (wider.Nullable || !v.Nullable)
}

// Key joins a namespace and a name into a table key.
func Key(namespace, name string) string { return namespace + ":" + name }

// IsEdge reports whether the type's rows have endpoints.
func (t *Type) IsEdge() bool { return strings.HasPrefix(t.Key, EdgeNamespace+":") }

// Name is the type's key without its namespace.
func (t *Type) Name() string {
	_, name, _ := strings.Cut(t.Key, ":")
	return name
}

// Columns returns the table's columns in order: the keys, then the properties.
func (t *Type) Columns() []Property {
	columns := []Property{{IDColumn, ValueType{Scalar: String}}}
	if t.IsEdge() {
		columns = append(columns, Property{SrcColumn, ValueType{Scalar: String}}, Property{DstColumn, ValueType{Scalar: String}})
	}
	return append(columns, t.Properties...)
}

// Digest is equal for two types that differ at most in the order of their properties.
func (t *Type) Digest() string {
	lines := make([]string, len(t.Properties))
	for i, property := range t.Properties {
		lines[i] = property.Name + " " + property.Type.String()
	}
	slices.Sort(lines)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %t\n%s", t.Key, t.From, t.To, t.Indexed, strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:12])
}

// String spells the type as a schema does.
func (v ValueType) String() string {
	text := string(v.Scalar)
	if v.Length > 0 {
		text = fmt.Sprintf("vector<%d>", v.Length)
	} else if v.List {
		text = "list<" + text + ">"
	}
	if v.Nullable {
		text += "?"
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (v ValueType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

var valueTypeSyntax = regexp.MustCompile(`^\s*(\w+)\s*(?:<\s*(\w+)\s*>)?\s*(\?)?\s*$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *ValueType) UnmarshalText(text []byte) error {
	parts := valueTypeSyntax.FindStringSubmatch(string(text))
	if parts == nil {
		parts = make([]string, 4)
	}
	outer, inner := parts[1], parts[2]
	*v = ValueType{Nullable: parts[3] != ""}
	switch {
	case outer == "vector":
		length, err := strconv.Atoi(inner)
		if err != nil || length < 1 || length > maxVectorLength {
			return fmt.Errorf("%q needs a length from 1 to %d, as in vector<384>", text, maxVectorLength)
		}
		v.Scalar, v.List, v.Length = Float, true, length
	case outer == "list":
		v.Scalar, v.List = Scalar(inner), true
	case inner == "":
		v.Scalar = Scalar(outer)
	}
	if !slices.Contains(scalars, v.Scalar) {
		return fmt.Errorf("%q is not a property type; use one of %v, list<T> of one of those, or vector<N>, with a trailing ? to allow null", text, scalars)
	}
	return nil
}
