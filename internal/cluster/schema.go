package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const tableWorkers = 16

// typeChange is one difference between a graph and its schema.
type typeChange struct {
	// table is nil for a new type.
	table  *native.Table
	to     graph.Type
	detail string
}

// diff compares a commit's declared tables with a schema, and refuses a change that would lose data.
func diff(ctx context.Context, g *graph.Graph, head *graph.Commit, schema []graph.Type) ([]typeChange, error) {
	entries, err := g.Entries(ctx, head)
	if err != nil {
		return nil, err
	}
	existing := map[string]graph.Entry{}
	for _, entry := range entries {
		existing[entry.Key] = entry
	}
	var changes []typeChange
	for _, wanted := range schema {
		entry, exists := existing[wanted.Key]
		delete(existing, wanted.Key)
		change := typeChange{to: wanted}
		switch {
		case !exists:
		case entry.Declared == wanted.Digest():
			continue
		case entry.Declared == "":
			return nil, refuse(g, wanted.Key, "a table of that key exists that no schema declared")
		default:
			if change.table, err = native.Open(ctx, g, entry); err != nil {
				return nil, err
			}
			if change.to, change.detail, err = widen(*change.table.Type, wanted); err != nil {
				return nil, refuse(g, wanted.Key, err.Error())
			}
		}
		changes = append(changes, change)
	}
	for _, entry := range entries {
		if existing[entry.Key].Declared != "" {
			return nil, refuse(g, entry.Key, "the schema no longer declares it, which would lose its rows")
		}
	}
	return changes, nil
}

func refuse(g *graph.Graph, key, why string) error {
	return fault.Invalid("graph %q, %s: %s", g.Name, key, why)
}

// widen returns wanted with its properties in the table's order, if every row
// of the current type is a row of it, and says what differs.
func widen(current, wanted graph.Type) (graph.Type, string, error) {
	if current.From != wanted.From || current.To != wanted.To {
		return wanted, "", fmt.Errorf("its edges lead from %s to %s, and that cannot change", current.From, current.To)
	}
	var details []string
	added, ordered := slices.Clone(wanted.Properties), []graph.Property{}
	for _, property := range current.Properties {
		i := slices.IndexFunc(added, func(p graph.Property) bool { return p.Name == property.Name })
		if i < 0 {
			return wanted, "", fmt.Errorf("the schema no longer has property %q, which would lose its values", property.Name)
		}
		from, to := property.Type, added[i].Type
		if !from.Within(to) {
			return wanted, "", fmt.Errorf("property %q is %s, and cannot become %s", property.Name, from, to)
		}
		if from.Scalar != to.Scalar {
			details = append(details, fmt.Sprintf("widen %s to %s", property.Name, to))
		}
		if from.Nullable != to.Nullable {
			details = append(details, "allow null in "+property.Name)
		}
		ordered, added = append(ordered, added[i]), slices.Delete(added, i, i+1)
	}
	for _, property := range added {
		if !property.Type.Nullable {
			return wanted, "", fmt.Errorf("existing rows have no value for the new property %q, so its type must end in a question mark", property.Name)
		}
		details = append(details, fmt.Sprintf("add %s: %s", property.Name, property.Type))
	}
	if current.Indexed != wanted.Indexed {
		details = append(details, fmt.Sprintf("index: %t", wanted.Indexed))
	}
	wanted.Properties = append(ordered, added...)
	return wanted, strings.Join(details, ", "), nil
}

func (c typeChange) describe(graphName string) contract.Change {
	if c.table == nil {
		return contract.Change{Kind: contract.ChangeAddType, Graph: graphName, TypeKey: c.to.Key}
	}
	return contract.Change{Kind: contract.ChangeAlterType, Graph: graphName, TypeKey: c.to.Key, Detail: c.detail}
}

func stageChanges(ctx context.Context, g *graph.Graph, changes []typeChange) ([]graph.Update, error) {
	return pipeline.Map(ctx, changes, tableWorkers, func(ctx context.Context, change typeChange) (graph.Update, error) {
		stage := tables.NewStage()
		var t *native.Table
		var err error
		if change.table == nil {
			t, err = native.Create(ctx, g, stage, change.to)
		} else {
			t, err = change.table.Redeclare(ctx, stage, change.to)
		}
		if err != nil {
			return graph.Update{}, err
		}
		return t.Update(ctx, stage.Keys())
	})
}

// createGraph makes g with the tables of a schema, unless it exists.
func createGraph(ctx context.Context, g *graph.Graph, about graph.About, schema []graph.Type) error {
	changes, err := diff(ctx, g, &graph.Commit{}, schema)
	if err != nil {
		return err
	}
	updates, err := stageChanges(ctx, g, changes)
	if err != nil {
		return err
	}
	return g.Create(ctx, about, updates)
}

// alterGraph commits whatever g still lacks of a schema. wanted is asked after each
// read of the head, so that a process which stalled never undoes a later deployment.
func alterGraph(ctx context.Context, g *graph.Graph, about graph.About, schema []graph.Type, wanted func() (bool, error)) error {
	ref, err := g.Ref(ctx)
	if err != nil {
		return err
	}
	_, err = g.Begin(ref).Commit(ctx, about, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		if still, err := wanted(); !still {
			return nil, err
		}
		changes, err := diff(ctx, g, head, schema)
		if err != nil {
			return nil, err
		}
		return stageChanges(ctx, g, changes)
	})
	return err
}
