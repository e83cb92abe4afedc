package access

import (
	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

// wholeGraph is context.table in a request that is for no one table. No key equals it.
const wholeGraph = "*"

// On returns the request for one table.
func (r Request) On(table string) Request {
	r.Table = table
	return r
}

// PermitsSome reports whether a request may be permitted on the graph or on some table, which need not exist.
func (p *Policy) PermitsSome(r Request) bool { return p.decisions(r).mayBe(yes) }

// PermitsAll reports whether a request is permitted whatever the table is.
func (p *Policy) PermitsAll(r Request) bool { return p.decisions(r) == yes }

// RequireSome is PermitsSome with the refusal as an error. A check of the request's own tables must follow.
func (p *Policy) RequireSome(r Request) error {
	if p.PermitsSome(r) {
		return nil
	}
	return p.Require(r)
}

// RequireTables checks a request on each of its tables and, if it is for the whole graph, on that too.
// It asks for the tables only if the decision depends on them.
func (p *Policy) RequireTables(r Request, whole bool, tables func() ([]string, error)) error {
	if decisions := p.decisions(r); decisions == yes || decisions == no {
		return p.Require(r)
	}
	if whole {
		if err := p.Require(r); err != nil {
			return err
		}
	}
	keys, err := tables()
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := p.Require(r.On(key)); err != nil {
			return err
		}
	}
	return nil
}

// results is the set of what an expression may give while the table is unknown.
type results uint8

const (
	yes results = 1 << iota
	no
	// fails is an error, which makes Cedar pass over the rule.
	fails
)

func (r results) mayBe(one results) bool { return r&one != 0 }

// tableRule is a rule that reads context.table.
type tableRule struct {
	forbids bool
	// applies is the rule's scope and conditions as one expression.
	applies ast.IsNode
}

// splitByTable sets the rules that read context.table apart from the others.
func splitByTable(set *cedar.PolicySet) (reading []tableRule, others *cedar.PolicySet) {
	others = cedar.NewPolicySet()
	for id, rule := range set.All() {
		if applies := expressionOf(rule); readsTable(applies) {
			reading = append(reading, tableRule{forbids: rule.Effect() == cedar.Forbid, applies: applies})
		} else {
			others.Add(id, rule)
		}
	}
	return reading, others
}

func expressionOf(rule *cedar.Policy) ast.IsNode {
	return eval.PolicyToNode((*ast.Policy)(rule.AST())).AsIsNode()
}

// decisions returns what Permits may answer for a request, over all tables. In doubt it has both yes and no.
func (p *Policy) decisions(r Request) results {
	if p == nil {
		return yes
	}
	request := r.inCedar()
	decision, diagnostic := cedar.Authorize(p.otherRules, cedar.EntityMap{}, request)
	if decision == cedar.Deny && len(diagnostic.Reasons) > 0 {
		return no // a forbid applies
	}
	env := eval.Env{
		Entities:  cedar.EntityMap{},
		Principal: request.Principal, Action: request.Action, Resource: request.Resource, Context: request.Context,
	}
	mayPermit, mustPermit, mayForbid := decision == cedar.Allow, decision == cedar.Allow, false
	for _, rule := range p.tableRules {
		switch applies := evaluate(rule.applies, env); {
		case rule.forbids && applies == yes:
			return no
		case rule.forbids:
			mayForbid = mayForbid || applies.mayBe(yes)
		default:
			mayPermit = mayPermit || applies.mayBe(yes)
			mustPermit = mustPermit || applies == yes
		}
	}
	switch {
	case !mayPermit:
		return no
	case mustPermit && !mayForbid:
		return yes
	}
	return yes | no
}

// evaluate takes each comparison with the table to go either way. Cedar's own partial evaluation stops at the first
// of them, and would leave `context.table == "a" && principal == Actor::"x"` open for every actor.
func evaluate(node ast.IsNode, env eval.Env) results {
	switch n := node.(type) {
	case ast.NodeTypeAnd:
		return branch(evaluate(n.Left, env), evaluate(n.Right, env), no)
	case ast.NodeTypeOr:
		return branch(evaluate(n.Left, env), yes, evaluate(n.Right, env))
	case ast.NodeTypeNot:
		return branch(evaluate(n.Arg, env), no, yes)
	case ast.NodeTypeIfThenElse:
		return branch(evaluate(n.If, env), evaluate(n.Then, env), evaluate(n.Else, env))
	}
	if readsTable(node) {
		return yes | no
	}
	switch value, err := eval.Eval(node, env); {
	case err == nil && value.Equal(cedar.True):
		return yes
	case err == nil && value.Equal(cedar.False):
		return no
	}
	return fails
}

func branch(condition, ifYes, ifNo results) results {
	all := condition & fails
	if condition.mayBe(yes) {
		all |= ifYes
	}
	if condition.mayBe(no) {
		all |= ifNo
	}
	return all
}

// readsTable also counts a use of the context as a whole.
func readsTable(expression ast.IsNode) (reads bool) {
	ast.Inspect(ast.NewNode(expression), func(node ast.IsNode) bool {
		if has, ok := node.(ast.NodeTypeHas); ok && isContext(has.Arg) {
			return false
		}
		attribute, ofContext := contextAttribute(node)
		reads = reads || attribute == tableAttribute || isContext(node)
		return !ofContext
	})
	return reads
}

func isContext(node ast.IsNode) bool {
	variable, ok := node.(ast.NodeTypeVariable)
	return ok && variable.Name == "context"
}

// contextAttribute returns x for context.x.
func contextAttribute(node ast.IsNode) (cedar.String, bool) {
	access, ok := node.(ast.NodeTypeAccess)
	if !ok || !isContext(access.Arg) {
		return "", false
	}
	return access.Value, true
}
