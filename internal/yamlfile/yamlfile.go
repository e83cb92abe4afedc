// Package yamlfile reads the YAML files that users write. It keeps the case and
// order of keys, refuses unknown and repeated ones, and gives each error a line.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// aliasBudget bounds the members that a document's aliases and merges expand to.
const aliasBudget = 1 << 22

// Node is a value in a document. The zero Node is absent, and reads as an empty mapping.
type Node struct {
	node   *yaml.Node
	path   string
	line   int
	budget *int
}

// Member is one key of a mapping.
type Member struct {
	Name  string
	Value Node
}

// Parse reads a file that holds one document.
func Parse(text string) (Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Node{}, syntaxError(text, err)
		}
		next := Node{budget: new(aliasBudget)}.at(document.Content[0], "", document.Content[0].Line)
		if next.absent() {
			continue
		}
		if !root.absent() {
			return Node{}, next.Errorf("a second YAML document starts here; the file must hold one")
		}
		root = next
	}
	if root.absent() {
		return Node{}, errors.New("the file is empty")
	}
	return root, nil
}

// syntaxError quotes the lines at the fault, which shows a tab or a no-break space for what it is.
func syntaxError(text string, err error) error {
	lines := strings.Split(text, "\n")
	if problem, ok := errors.AsType[*yaml.LoadError](err); ok && problem.Mark.Line > 0 && problem.Mark.Line <= len(lines) {
		near := strings.Join(lines[max(problem.Mark.Line-2, 0):problem.Mark.Line], "\n")
		return fmt.Errorf("line %d: not valid YAML: %s, near %.200q", problem.Mark.Line, problem.Message, near)
	}
	return fmt.Errorf("not valid YAML: %w", err)
}

func (n Node) at(node *yaml.Node, path string, line int) Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Node{node, path, line, n.budget}
}

func (n Node) absent() bool { return n.node == nil || n.node.ShortTag() == "!!null" }

// Errorf makes an error that names the node's line and path.
func (n Node) Errorf(format string, args ...any) error {
	where := fmt.Sprintf("line %d", n.line)
	if n.path != "" {
		where += fmt.Sprintf(", %.200q", n.path)
	}
	return fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
}

// Members returns a mapping's keys in order, with those merged in by "<<" last.
func (n Node) Members() ([]Member, error) { return n.members(0) }

func (n Node) members(depth int) ([]Member, error) {
	if n.absent() {
		return nil, nil
	}
	if n.node.Kind != yaml.MappingNode {
		return nil, n.Errorf("expected keys with values, as in \"name: value\"")
	}
	if *n.budget -= len(n.node.Content) + 1; *n.budget < 0 || depth > 16 {
		return nil, n.Errorf("the file's aliases expand too far")
	}
	var members []Member
	var merged []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.node.Content, 2) {
		key := pair[0]
		value := n.at(pair[1], strings.TrimPrefix(n.path+"."+key.Value, "."), key.Line)
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, value.Errorf("a key must be plain text")
		case seen[key.Value]:
			return nil, value.Errorf("the key appears twice")
		case key.ShortTag() != "!!merge":
			members = append(members, Member{key.Value, value})
		case value.node.Kind == yaml.SequenceNode:
			merged = value.node.Content
		default:
			merged = []*yaml.Node{value.node}
		}
		seen[key.Value] = true
	}
	for _, source := range merged {
		inherited, err := n.at(source, n.path, source.Line).members(depth + 1)
		if err != nil {
			return nil, err
		}
		for _, member := range inherited {
			if !seen[member.Name] {
				seen[member.Name] = true
				members = append(members, member)
			}
		}
	}
	return members, nil
}

// Fields returns a mapping whose keys are all among allowed.
func (n Node) Fields(allowed ...string) (map[string]Node, error) {
	members, err := n.Members()
	if err != nil {
		return nil, err
	}
	fields := map[string]Node{}
	for _, member := range members {
		if !slices.Contains(allowed, member.Name) {
			return nil, member.Value.Errorf("unknown key; expected one of: %s", strings.Join(allowed, ", "))
		}
		fields[member.Name] = member.Value
	}
	return fields, nil
}

// Text returns a single value as it was written.
func (n Node) Text() (string, error) {
	if n.absent() || n.node.Kind != yaml.ScalarNode {
		return "", n.Errorf("expected a single value")
	}
	return n.node.Value, nil
}

// Bool returns a value of true or false.
func (n Node) Bool() (bool, error) {
	var value bool
	if n.absent() || n.node.Decode(&value) != nil {
		return false, n.Errorf("expected true or false")
	}
	return value, nil
}

// Whole returns a whole number that is not negative.
func (n Node) Whole() (uint64, error) {
	text, _ := n.Text() // what is no text is no number
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, n.Errorf("expected a whole number")
	}
	return value, nil
}

// Items returns a list's values in order. An absent node has none.
func (n Node) Items() (items []Node, _ error) {
	if n.absent() {
		return nil, nil
	}
	if n.node.Kind != yaml.SequenceNode {
		return nil, n.Errorf("expected a list, as in [first, second]")
	}
	if *n.budget -= len(n.node.Content); *n.budget < 0 {
		return nil, n.Errorf("the file's aliases expand too far")
	}
	for _, item := range n.node.Content {
		items = append(items, n.at(item, n.path, item.Line))
	}
	return items, nil
}

// Texts returns a list of single values.
func (n Node) Texts() (texts []string, _ error) {
	items, err := n.Items()
	for _, item := range items {
		text, err := item.Text()
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, err
}
