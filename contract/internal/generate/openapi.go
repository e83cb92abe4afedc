package generate

import (
	"fmt"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// The part of OpenAPI 3.1 that the routes need.
type (
	openAPI struct {
		Version    string                          `json:"openapi"`
		Info       info                            `json:"info"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	info struct {
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	}
	components struct {
		Security map[string]securityScheme `json:"securitySchemes"`
		Schemas  map[string]*schema        `json:"schemas"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		ID          string                `json:"operationId"`
		Summary     string                `json:"summary"`
		Description string                `json:"description,omitzero"`
		Security    []map[string][]string `json:"security"`
		Parameters  []parameter           `json:"parameters,omitzero"`
		Request     *message              `json:"requestBody,omitzero"`
		Responses   map[string]*message   `json:"responses"`
	}
	parameter struct {
		Name        string  `json:"name"`
		In          string  `json:"in"`
		Description string  `json:"description,omitzero"`
		Required    bool    `json:"required"`
		Schema      *schema `json:"schema"`
	}
	message struct {
		Description string               `json:"description,omitzero"`
		Required    bool                 `json:"required,omitzero"`
		Content     map[string]mediaType `json:"content"`
	}
	mediaType struct {
		Schema *schema `json:"schema,omitzero"`
	}
)

const inComponents definitions = "#/components/schemas/"

func (d *Declarations) openAPI() []byte {
	document := openAPI{
		Version: "3.1.0", Paths: map[string]map[string]operation{},
		Info: info{"Graphkeep", "1", "The schemas describe this server exactly. A later one may add fields and enum values to its answers, " +
			"so a client should let those pass. x-max-utf8-bytes bounds a string in bytes. Integers need all 64 bits."},
		Components: components{map[string]securityScheme{"token": {"http", "bearer"}}, d.schemas(inComponents)},
	}
	for name, r := range d.Routes {
		if document.Paths[r.Path] == nil {
			document.Paths[r.Path] = map[string]operation{}
		}
		document.Paths[r.Path][strings.ToLower(r.Verb)] = d.operation(name, r)
	}
	return pretty(document)
}

func (d *Declarations) operation(name string, r Route) operation {
	refusal := Body{Media: contract.MediaJSON, Shape: &shape.Shape{Kind: shape.Object, Name: "Error"}}
	o := operation{ID: name, Summary: d.summaries[name], Responses: map[string]*message{
		"200":     r.Result.message("The result."),
		"default": refusal.message("A refusal or a failure. Its disposition says whether anything may have changed."),
	}}
	if r.Accepts {
		o.Responses["202"] = r.Result.message("The operation is in progress.")
	}
	if !r.Open {
		o.Security = []map[string][]string{{"token": nil}}
	}
	if r.Action != "" {
		o.Description = "The policy must permit " + r.Action + "."
	}
	for _, name := range parametersOf(r.Path) {
		o.Parameters = append(o.Parameters, parameter{Name: name, In: "path", Required: true, Schema: &schema{Type: "string"}})
	}
	if r.Query != nil {
		for _, f := range r.Query.Fields {
			o.Parameters = append(o.Parameters, parameter{f.Name, "query", d.source.Docs[f.Origin], !f.Optional, inComponents.of(f.Shape)})
		}
	}
	if r.Request.Media != "" {
		o.Request = r.Request.message("")
		if o.Request.Required = true; r.Request.MaxBytes > 0 {
			o.Request.Description = fmt.Sprintf("At most %d MiB.", r.Request.MaxBytes>>20)
		}
	}
	return o
}

func (b Body) message(description string) *message {
	var content mediaType
	if b.Shape != nil {
		content.Schema = inComponents.of(b.Shape)
	}
	return &message{Description: description, Content: map[string]mediaType{b.Media: content}}
}
