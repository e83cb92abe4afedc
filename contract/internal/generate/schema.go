package generate

import (
	"math/big"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// schema is the part of JSON Schema 2020-12 that shapes need.
type schema struct {
	Dialect     string `json:"$schema,omitzero"`
	Ref         string `json:"$ref,omitzero"`
	Description string `json:"description,omitzero"`
	Type        string `json:"type,omitzero"`

	Const   string   `json:"const,omitzero"`
	Enum    []string `json:"enum,omitzero"`
	Pattern string   `json:"pattern,omitzero"`
	Not     *schema  `json:"not,omitzero"`
	Minimum *big.Int `json:"minimum,omitzero"`
	Maximum *big.Int `json:"maximum,omitzero"`

	Items       *schema            `json:"items,omitzero"`
	MaxItems    int                `json:"maxItems,omitzero"`
	UniqueItems bool               `json:"uniqueItems,omitzero"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitzero"`
	// Additional is false, or a *schema.
	Additional any `json:"additionalProperties,omitzero"`

	AnyOf []*schema          `json:"anyOf,omitzero"`
	AllOf []*schema          `json:"allOf,omitzero"`
	If    *schema            `json:"if,omitzero"`
	Then  *schema            `json:"then,omitzero"`
	Else  *schema            `json:"else,omitzero"`
	Defs  map[string]*schema `json:"$defs,omitzero"`

	// No standard keyword says these. In particular maxLength counts characters, not bytes.
	MaxUTF8Bytes    int    `json:"x-max-utf8-bytes,omitzero"`
	MaxEncodedBytes int    `json:"x-max-encoded-bytes,omitzero"`
	AtMost          string `json:"x-at-most,omitzero"`
}

// definitions is the prefix of a reference to a named type.
type definitions string

func (d *Declarations) jsonSchema() []byte {
	return pretty(schema{Dialect: "https://json-schema.org/draft/2020-12/schema", Defs: d.schemas("#/$defs/")})
}

func (d *Declarations) schemas(at definitions) map[string]*schema {
	all := map[string]*schema{}
	for name, values := range d.enums {
		all[name] = &schema{Description: d.source.Docs[name], Type: "string", Enum: values}
	}
	for name, fields := range d.Types {
		object := &schema{Description: d.source.Docs[name], Type: "object", Properties: map[string]*schema{}, Additional: false}
		for _, f := range fields {
			property := at.of(f.Shape)
			if f.Nullable {
				property = &schema{AnyOf: []*schema{property, {Type: "null"}}}
			}
			property.Description, property.AtMost = d.source.Docs[f.Origin], f.AtMost
			if object.Properties[f.Name] = property; !f.Optional {
				object.Required = append(object.Required, f.Name)
			}
			if when := f.NullWhen; when != nil {
				object.AllOf = append(object.AllOf, &schema{
					If:   having(when.Field, &schema{Const: when.Value}),
					Then: having(f.Name, &schema{Type: "null"}),
					Else: having(f.Name, &schema{Not: &schema{Type: "null"}}),
				})
			}
		}
		all[name] = object
	}
	return all
}

func having(name string, property *schema) *schema {
	return &schema{Properties: map[string]*schema{name: property}}
}

func (at definitions) of(s *shape.Shape) *schema {
	switch {
	case s.Name != "":
		return &schema{Ref: string(at) + s.Name}
	case s.Kind == shape.Any:
		return &schema{}
	case s.Kind == shape.List:
		return &schema{Type: "array", Items: at.of(s.Item), MaxItems: s.MaxItems, UniqueItems: s.Distinct}
	case s.Kind == shape.Map:
		return &schema{Type: "object", Additional: at.of(s.Item), MaxEncodedBytes: s.MaxEncoded}
	}
	scalar := &schema{Type: string(s.Kind), Const: s.Const, Enum: s.Enum, MaxUTF8Bytes: s.MaxBytes, Minimum: s.Min.Int(), Maximum: s.Max.Int()}
	if match := shape.Texts[s.Text].Match; match != nil {
		scalar.Pattern = match.String()
	}
	if refuse := shape.Texts[s.Text].Refuse; refuse != nil {
		scalar.Not = &schema{Pattern: refuse.String()}
	}
	return scalar
}
