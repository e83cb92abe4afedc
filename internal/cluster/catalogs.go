package cluster

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/yamlfile"
)

// planCatalogs contacts no catalog: each process has its own way to one. graphs holds the names of the declared graphs.
func (d *deployment) planCatalogs(state *State, request contract.DeploymentRequest, graphs map[string]bool) error {
	d.Catalogs = map[string]contract.CatalogDeclaration{}
	for _, declared := range request.Catalogs {
		name := declared.Name
		if err := checkName(name); err != nil {
			return err
		}
		before, isAttached := state.Catalogs[name]
		lifetime, exists := state.Graphs[name]
		switch _, twice := d.Catalogs[name]; {
		case twice, graphs[name]:
			return fault.Invalid("%q is declared twice; graphs and catalogs share their names", name)
		case exists && !isAttached:
			return fault.Invalid("%q is a graph; delete it before a catalog takes its name", name)
		case !exists:
			d.Attach = append(d.Attach, graphChange{Name: name, Lifetime: graph.NewID()})
			d.changes = append(d.changes, contract.Change{Kind: contract.ChangeAttachCatalog, Graph: name})
		case !slices.Equal(before.Include, declared.Include) || !slices.Equal(before.Exclude, declared.Exclude):
			d.Reattach = append(d.Reattach, graphChange{Name: name, Lifetime: lifetime})
			d.changes = append(d.changes, contract.Change{Kind: contract.ChangeAlterCatalog, Graph: name})
		}
		d.Catalogs[name] = declared
	}
	for _, name := range state.Names() {
		if state.Catalogs[name].Name == "" || d.Catalogs[name].Name != "" {
			continue
		}
		if !request.AllowDelete {
			return fault.Invalid("catalog %q is no longer declared, which would end its schedules, "+
				"though its tables stay; nothing was changed. Pass --allow-delete if you mean that", name)
		}
		d.Delete = append(d.Delete, graphChange{Name: name, Lifetime: state.Graphs[name]})
		d.changes = append(d.changes, contract.Change{Kind: contract.ChangeDetachCatalog, Graph: name})
	}
	return nil
}

func (d *deployment) planRules(state *State, request contract.DeploymentRequest) error {
	var names []string
	for _, declared := range request.Graphs {
		names = append(names, declared.Name)
	}
	for _, declared := range request.Catalogs {
		names = append(names, declared.Name)
	}
	for _, rule := range request.Rules {
		if err := rules.Check(rule, names); err != nil {
			return err
		}
	}
	d.Rules = request.Rules
	if len(d.Rules)+len(state.Rules) > 0 && !reflect.DeepEqual(d.Rules, state.Rules) {
		d.changes = append(d.changes, contract.Change{Kind: contract.ChangeSetRules})
	}
	return nil
}

func parseCatalogs(section yamlfile.Node) (catalogs []contract.CatalogDeclaration, _ error) {
	members, err := section.Members()
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		declared := contract.CatalogDeclaration{Name: member.Name}
		fields, err := member.Value.Fields("include", "exclude")
		if err == nil {
			declared.Include, err = fields["include"].Texts()
		}
		if err == nil {
			declared.Exclude, err = fields["exclude"].Texts()
		}
		if err != nil {
			return nil, err
		}
		if include, set := fields["include"]; set && len(declared.Include) == 0 {
			return nil, include.Errorf("it is empty; leave it out to include every table")
		}
		catalogs = append(catalogs, declared)
	}
	return catalogs, nil
}

func parseRules(section yamlfile.Node) (parsed []contract.Rule, _ error) {
	items, err := section.Items()
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		rule, err := parseRule(item)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, rule)
	}
	return parsed, nil
}

func parseRule(item yamlfile.Node) (rule contract.Rule, _ error) {
	fields, err := item.Fields("tables", "enabled", "cluster-by", "min-input-files", "quiet-seconds", "delete-outside")
	if err != nil {
		return rule, err
	}
	if _, set := fields["tables"]; !set {
		return rule, item.Errorf(`a rule needs "tables", a pattern such as lake/db.*`)
	}
	rule.Tables, err = fields["tables"].Text()
	if err == nil {
		rule.ClusterBy, err = fields["cluster-by"].Texts()
	}
	return rule, cmp.Or(err,
		optional(&rule.Enabled, fields, "enabled", yamlfile.Node.Bool),
		optional(&rule.MinInputFiles, fields, "min-input-files", yamlfile.Node.Whole),
		optional(&rule.QuietSeconds, fields, "quiet-seconds", yamlfile.Node.Whole),
		optional(&rule.DeleteOutside, fields, "delete-outside", yamlfile.Node.Bool))
}

func optional[T any](
	into **T, fields map[string]yamlfile.Node, key string, parse func(yamlfile.Node) (T, error),
) error {
	node, set := fields[key]
	if !set {
		return nil
	}
	value, err := parse(node)
	*into = &value
	return err
}
