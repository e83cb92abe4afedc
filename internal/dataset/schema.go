package dataset

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Schema returns the head's node types, and then its edge types.
func Schema(ctx context.Context, g *graph.Graph) (schema contract.GraphSchema, _ error) {
	describe := func(ctx context.Context, entry graph.Entry) (contract.TypeDeclaration, error) {
		t, err := native.Open(ctx, g, entry)
		if err != nil {
			return contract.TypeDeclaration{}, err
		}
		declared := contract.TypeDeclaration{TypeKey: t.Key, From: t.Type.From, To: t.Type.To, Index: t.Type.Indexed}
		for _, p := range t.Type.Properties {
			declared.Properties = append(declared.Properties, contract.PropertyDeclaration{Name: p.Name, Type: p.Type.String()})
		}
		return declared, nil
	}
	err := g.View(ctx, func(_ graph.Ref, head *graph.Commit) error {
		entries, err := exported(ctx, g, head, nil)
		if err == nil {
			schema.Types, err = pipeline.Map(ctx, entries, tableWorkers, describe)
		}
		return err
	})
	return schema, err
}

// WithVersion adds the version to the status of a graph, which is nil for an attached catalog.
func WithVersion(ctx context.Context, g *graph.Graph, status contract.Status) (contract.Status, error) {
	if g == nil {
		return status, nil
	}
	commit, err := g.Commit(ctx, status.Commit)
	if err == nil {
		status.Version = new(commit.Depth)
	}
	return status, err
}
