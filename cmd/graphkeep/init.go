package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/textfile"
)

func (a *app) init() *cobra.Command {
	command := &cobra.Command{
		Use: "init", Short: "Create a graph in a standalone root, which has no policy and no operation record", Args: cobra.NoArgs,
		Example: "  graphkeep init --target ./data --schema schema.yaml --graph people",
	}
	t := a.targetFlag(command)
	name := command.Flags().String("graph", "", "the graph's name (default $GRAPHKEEP_GRAPH, or main)")
	schemaFile := command.Flags().String("schema", "", "the schema `file`")
	mandatory(command, "schema")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		if !command.Flags().Changed("graph") {
			*name = cmp.Or(a.settings.Graph, "main")
		}
		store, err := t.store(ctx)
		if err != nil {
			return err
		}
		schema, err := textfile.Read(*schemaFile)
		if err != nil {
			return err
		}
		if _, err := graph.ParseSchema(schema); err != nil {
			return fmt.Errorf("%s: %w", *schemaFile, err)
		}
		if err := cluster.Init(ctx, store, directActor, contract.GraphDeclaration{Name: *name, Schema: schema}); err != nil {
			return err
		}
		return a.print(contract.GraphInfo{GraphID: *name}, func(p page) { p.line("created graph %s", *name) })
	})
	return command
}
