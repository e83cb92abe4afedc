package generate

import (
	"fmt"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// typeScriptType names a declared type with a prefix.
func typeScriptType(s *shape.Shape, prefix string) string {
	switch {
	case s.Name != "":
		return prefix + s.Name
	case s.Const != "":
		return fmt.Sprintf("%q", s.Const)
	case s.Enum != nil:
		return "(" + quoted(s.Enum, " | ") + ")"
	case s.Kind == shape.List:
		return typeScriptType(s.Item, prefix) + "[]"
	case s.Kind == shape.Map:
		return "Record<string, " + typeScriptType(s.Item, prefix) + ">"
	case s.Kind == shape.Any:
		return prefix + "Json"
	case s.Kind == shape.Integer:
		return "bigint"
	}
	return string(s.Kind)
}

func (c *code) comment(margin, text string) {
	if text != "" {
		c.line("%s/** %s */", margin, strings.ReplaceAll(text, "*/", "* /"))
	}
}

func (d *Declarations) typeScriptTypes() []byte {
	var c code
	c.line("// %s\n", generatedNotice)
	c.comment("", "Any JSON value. An integer that a number cannot hold exactly is a bigint.")
	c.line("export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };")
	for name, values := range sorted(d.enums) {
		c.line("")
		c.comment("", d.source.Docs[name])
		c.line("export type %s = %s;", name, quoted(values, " | "))
	}
	for _, s := range d.objects {
		c.line("")
		c.comment("", d.source.Docs[s.Name])
		c.line("export interface %s {", s.Name)
		for _, f := range s.Fields {
			name, annotation := f.Name, typeScriptType(f.Shape, "")
			if f.Nullable {
				annotation += " | null"
			}
			if f.Optional {
				name += "?"
			}
			c.comment("  ", d.source.Docs[f.Origin])
			c.line("  %s: %s;", name, annotation)
		}
		c.line("}")
	}
	c.line("\n/** Each declared type, by name. */\nexport interface Declared {")
	for _, s := range d.objects {
		c.line("  %s: %[1]s;", s.Name)
	}
	c.line("}")
	return c.Bytes()
}

func (d *Declarations) typeScriptRules() []byte {
	return fmt.Appendf(nil, "// %s\n\nimport type { Rules } from \"../shape.js\";\n\nexport const rules: Rules = %s;\n",
		generatedNotice, strings.TrimSpace(string(pretty(d.Rules))))
}

func (d *Declarations) typeScriptRoutes() []byte {
	var c code
	c.line("// %s\n", generatedNotice)
	c.line(`import { type CallOptions, jsonBody, queryString, Routes, segment } from "../transport.js";`)
	c.line(`import type * as types from "./types.js";`)
	for _, class := range []string{"ClusterRoutes", "GraphRoutes"} {
		c.line("\nexport class %s extends Routes {", class)
		for name, r := range d.clientRoutes(class == "GraphRoutes") {
			parameters, path, body := "", pathParameter.ReplaceAllString(r.Path, "$${segment($1)}"), ""
			for _, parameter := range parametersOf(r.Path) {
				parameters += parameter + ": string, "
			}
			switch r.Request.Media {
			case contract.MediaJSON:
				parameters += "request: " + typeScriptType(r.Request.Shape, "types.") + ", "
				body = fmt.Sprintf(", jsonBody(%q, request, %d)", r.Request.Shape.Name, r.Request.MaxBytes)
			case contract.MediaNDJSON:
				parameters, body = parameters+"lines: string | Blob, ", fmt.Sprintf(", [%q, lines]", r.Request.Media)
			case contract.MediaBytes:
				parameters, body = parameters+"content: string | Blob, ", fmt.Sprintf(", [%q, content]", r.Request.Media)
			}
			if r.Query != nil {
				parameters += "query: " + typeScriptType(r.Query, "types.") + " = {}, "
				path += fmt.Sprintf("${queryString(%q, query)}", r.Query.Name)
			}
			quote := `"`
			if strings.Contains(path, "{") {
				quote = "`"
			}
			arguments := fmt.Sprintf("%q, %s, options%s", r.Verb, quote+path+quote, body)
			result, call := "ReadableStream<Uint8Array>", "this.stream("+arguments+")"
			if s := r.Result.Shape; s != nil {
				result, call = typeScriptType(s, "types."), fmt.Sprintf("this.call(%q, %s)", s.Name, arguments)
			}
			c.comment("  ", d.summaries[name])
			c.line("  async %s(%soptions: CallOptions = {}): Promise<%s> {\n    return %s;\n  }", strings.ToLower(name[:1])+name[1:], parameters, result, call)
		}
		c.line("}")
	}
	return c.Bytes()
}
