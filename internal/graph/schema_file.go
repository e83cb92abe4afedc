package graph

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/yamlfile"
)

var nameSyntax = regexp.MustCompile(`^[\pL_][\pL\pM\pN_-]{0,127}$`)

// ParseSchema reads the YAML text of a schema, and returns its types in key order.
func ParseSchema(text string) ([]Type, error) {
	types, err := parseSchema(text)
	if err != nil {
		return nil, fault.Invalid("%v", err)
	}
	return types, nil
}

func parseSchema(text string) ([]Type, error) {
	document, err := yamlfile.Parse(text)
	if err != nil {
		return nil, err
	}
	sections, err := document.Fields("nodes", "edges")
	if err != nil {
		return nil, err
	}
	var types []Type
	nodes := map[string]bool{}
	for _, namespace := range []string{NodeNamespace, EdgeNamespace} {
		declared, err := sections[namespace+"s"].Members()
		if err != nil {
			return nil, err
		}
		for _, member := range declared {
			t, err := parseType(namespace, member, nodes)
			if err != nil {
				return nil, err
			}
			types = append(types, t)
		}
	}
	slices.SortFunc(types, func(a, b Type) int { return cmp.Compare(a.Key, b.Key) })
	return types, nil
}

// parseType adds a node type to nodes, and checks an edge type's endpoints against them.
func parseType(namespace string, declared yamlfile.Member, nodes map[string]bool) (Type, error) {
	t := Type{Key: Key(namespace, declared.Name), Indexed: true, Properties: []Property{}}
	if err := checkName(declared); err != nil {
		return t, err
	}
	allowed := []string{"properties", "index"}
	if t.IsEdge() {
		allowed = append(allowed, "from", "to")
	} else {
		nodes[declared.Name] = true
	}
	fields, err := declared.Value.Fields(allowed...)
	if err != nil {
		return t, err
	}
	if index, set := fields["index"]; set {
		if t.Indexed, err = index.Bool(); err != nil {
			return t, err
		}
	}
	if t.IsEdge() {
		if t.From, err = parseEndpoint(declared.Value, fields, "from", nodes); err != nil {
			return t, err
		}
		if t.To, err = parseEndpoint(declared.Value, fields, "to", nodes); err != nil {
			return t, err
		}
	}
	return t, parseProperties(&t, fields["properties"])
}

func parseEndpoint(edge yamlfile.Node, fields map[string]yamlfile.Node, end string, nodes map[string]bool) (string, error) {
	field, set := fields[end]
	if !set {
		return "", edge.Errorf("an edge type needs %q, the name of a node type", end)
	}
	name, err := field.Text()
	if err == nil && !nodes[name] {
		err = field.Errorf("%q is not declared under nodes", name)
	}
	return name, err
}

func parseProperties(t *Type, properties yamlfile.Node) error {
	members, err := properties.Members()
	if err != nil {
		return err
	}
	// SQL engines that read the table do not tell names apart by case.
	taken := map[string]string{}
	for _, column := range t.Columns() {
		taken[column.Name] = fmt.Sprintf("the built-in column %q", column.Name)
	}
	for _, member := range members {
		if err := checkName(member); err != nil {
			return err
		}
		folded := strings.ToLower(member.Name)
		if other, clash := taken[folded]; clash {
			return member.Value.Errorf("the name clashes with %s", other)
		}
		taken[folded] = fmt.Sprintf("the property %q", member.Name)

		text, err := member.Value.Text()
		if err != nil {
			return err
		}
		property := Property{Name: member.Name}
		if err := property.Type.UnmarshalText([]byte(text)); err != nil {
			return member.Value.Errorf("%v", err)
		}
		t.Properties = append(t.Properties, property)
	}
	return nil
}

func checkName(member yamlfile.Member) error {
	if !nameSyntax.MatchString(member.Name) {
		return member.Value.Errorf("a name is up to 128 letters, digits, _ and -, and starts with a letter or _")
	}
	return nil
}
