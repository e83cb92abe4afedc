package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) schema() *cobra.Command {
	command := &cobra.Command{
		Use: "schema", Short: "Print the graph's schema, as a schema file", Args: cobra.NoArgs,
		Example: "  graphkeep schema --target ./data > schema.yaml",
	}
	command.RunE = a.graphFlags(command).onGraph(func(ctx context.Context, g graphData, _ []string) error {
		schema, err := g.Schema(ctx)
		if err != nil {
			return err
		}
		return a.print(schema, func(p page) {
			section := ""
			for _, declared := range schema.Types {
				namespace, name, _ := strings.Cut(declared.TypeKey, ":")
				if namespace != section {
					section = namespace
					p.line("%ss:", namespace)
				}
				printType(p, name, declared)
			}
		})
	})
	return command
}

func printType(p page, name string, declared contract.TypeDeclaration) {
	p.line("  %s:", yamlName(name))
	if declared.From != "" {
		p.line("    from: %s", yamlName(declared.From))
		p.line("    to: %s", yamlName(declared.To))
	}
	if !declared.Index {
		p.line("    index: false")
	}
	if len(declared.Properties) == 0 {
		p.line("    properties: {}")
		return
	}
	p.line("    properties:")
	for _, property := range declared.Properties {
		p.line("      %s: %s", yamlName(property.Name), property.Type)
	}
}

// yamlName quotes the only names that YAML would not read as text.
func yamlName(name string) string {
	switch strings.ToLower(name) {
	case "null", "true", "false":
		return `"` + name + `"`
	}
	return name
}
