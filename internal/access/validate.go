package access

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/schema"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"

	"github.com/graphkeep/graphkeep/internal/fault"
)

//go:embed policy.cedarschema
var schemaText []byte

var validator = sync.OnceValues(func() (*validate.Validator, error) {
	var parsed schema.Schema
	if err := parsed.UnmarshalCedar(schemaText); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve()
	if err != nil {
		return nil, err
	}
	return validate.New(resolved, validate.WithPermissive()), nil
})

// Validate refuses a rule that speaks of what no request has. Cedar would pass over it in silence, even a forbid.
func (p *Policy) Validate() error {
	if p == nil {
		return nil
	}
	v, err := validator()
	if err != nil {
		return fmt.Errorf("read the schema of policies: %w", err)
	}
	byPlace := func(a, b *cedar.Policy) int { return a.Position().Offset - b.Position().Offset }
	rules := maps.Collect(p.set.All())
	for _, rule := range slices.SortedFunc(maps.Values(rules), byPlace) {
		if err := cmp.Or(checkSchema(v, rule), checkExpression(rule)); err != nil {
			return fault.Invalid("the policy's rule at line %d is not valid: %v", rule.Position().Line, err)
		}
	}
	return nil
}

// knownAttributes ends a message about an attribute that no request has.
const knownAttributes = "the only attributes are context.branch, context.table and context.tenant"

func checkSchema(v *validate.Validator, rule *cedar.Policy) error {
	err := v.Policy("", (*ast.Policy)(rule.AST()))
	if err == nil {
		return nil
	}
	// The later lines repeat the first for each action, or follow from it.
	first, _, _ := strings.Cut(err.Error(), "\n")
	switch {
	case strings.HasPrefix(first, "attribute"):
		first, _, _ = strings.Cut(first, " for Action::")
		return fmt.Errorf("%.200s is unknown; %s", strings.TrimSuffix(first, " not found"), knownAttributes)
	case strings.HasPrefix(first, "unrecognized action"):
		return fmt.Errorf("%.200s; the actions are %s and %s", first, GraphActions, ConfigManage)
	case strings.HasPrefix(first, "unrecognized entity"), strings.HasPrefix(first, "unable to find"):
		return fmt.Errorf("%.200s; the principal is an Actor, and the resource a Graph or, for %s, %s",
			first, ConfigManage, clusterResource)
	}
	return fmt.Errorf("%.200s", first)
}

// checkExpression finds what fits the schema, and still matches no request.
func checkExpression(rule *cedar.Policy) (err error) {
	ast.Inspect(ast.NewNode(expressionOf(rule)), func(node ast.IsNode) bool {
		err = cmp.Or(err, checkNode(rule, node))
		return err == nil
	})
	return err
}

func checkNode(rule *cedar.Policy, node ast.IsNode) error {
	switch n := node.(type) {
	case ast.NodeTypeHas:
		known := []cedar.String{branchAttribute, tableAttribute, tenantAttribute}
		_, ofRequest := n.Arg.(ast.NodeTypeVariable)
		if ofRequest && (!isContext(n.Arg) || !slices.Contains(known, n.Value)) {
			return fmt.Errorf("attribute `%.80s` is unknown; %s", string(n.Value), knownAttributes)
		}
	case ast.NodeTypeAccess:
		if attribute, _ := contextAttribute(n); attribute == tenantAttribute && !coversTenants(rule) {
			return fmt.Errorf("only the actions %s and %s have context.tenant", Coordinate, Admin)
		}
	case ast.NodeValue:
		if id, ok := n.Value.(cedar.EntityUID); ok && id.Type == clusterResource.Type && id != clusterResource {
			return fmt.Errorf("the only cluster is %s", clusterResource)
		}
	case ast.NodeTypeEquals:
		return cmp.Or(checkKeys(n.Left, n.Right), checkKeys(n.Right, n.Left))
	case ast.NodeTypeNotEquals:
		return cmp.Or(checkKeys(n.Left, n.Right), checkKeys(n.Right, n.Left))
	case ast.NodeTypeContains:
		if set, ok := n.Left.(ast.NodeTypeSet); ok {
			return checkKeys(n.Right, set.Elements...)
		}
	case ast.NodeTypeLike:
		pattern := strings.Trim(string(n.Value.MarshalCedar()), `"`)
		// A star may stand for the colon. Beside a dot, it is all but surely a name as SQL writes it.
		mayMatch := strings.Contains(pattern, ":") || strings.Contains(pattern, "*") && !strings.Contains(pattern, ".")
		if isTable(n.Arg) && !mayMatch {
			return notAKey(pattern)
		}
	}
	return nil
}

func isTable(node ast.IsNode) bool {
	attribute, _ := contextAttribute(node)
	return attribute == tableAttribute
}

// checkKeys checks the strings that subject is compared with, if it is the table.
func checkKeys(subject ast.IsNode, others ...ast.IsNode) error {
	if !isTable(subject) {
		return nil
	}
	for _, other := range others {
		literal, _ := other.(ast.NodeValue)
		text, isText := literal.Value.(cedar.String)
		if isText && text != wholeGraph && !strings.Contains(string(text), ":") {
			return notAKey(string(text))
		}
	}
	return nil
}

func notAKey(text string) error {
	return fmt.Errorf(`context.table is a key, with a colon before the table's name, as in "db:orders" or "db:*", `+
		"and %.80q has none", text)
}

// coversTenants reports whether a rule's scope has an action whose requests have a tenant.
func coversTenants(rule *cedar.Policy) bool {
	hasTenant := func(action cedar.EntityUID) bool { return Action(action.ID).hasTenant() }
	switch scope := rule.AST().Action.(type) {
	case ast.ScopeTypeEq:
		return hasTenant(scope.Entity)
	case ast.ScopeTypeIn:
		return hasTenant(scope.Entity)
	case ast.ScopeTypeInSet:
		return slices.ContainsFunc(scope.Entities, hasTenant)
	}
	return true
}
