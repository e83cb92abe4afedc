// Package where is the filter of a rewrite: a condition in a small part of SQL, and the files that may hold a row which meets it.
package where

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// The limits of a condition.
const (
	maxBytes = 16 << 10
	maxDepth = 64
)

// operator compares a column with a value, tests it for null, or joins conditions.
type operator string

const (
	and, or           operator = "AND", "OR"
	equal, unequal    operator = "=", "!="
	less, atMost      operator = "<", "<="
	greater, atLeast  operator = ">", ">="
	isNull, isNotNull operator = "IS NULL", "IS NOT NULL"
)

var opposites = map[operator]operator{
	and: or, or: and, equal: unequal, unequal: equal, less: atLeast, atLeast: less,
	greater: atMost, atMost: greater, isNull: isNotNull, isNotNull: isNull,
}

// Condition has no NOT: each is pushed down into its comparisons.
type Condition struct {
	operator operator
	parts    []*Condition
	column   token
	value    token
}

func (c *Condition) negate() {
	c.operator = opposites[c.operator]
	for _, part := range c.parts {
		part.negate()
	}
}

type tokenKind int

const (
	end tokenKind = iota
	word
	quotedName
	text
	number
	symbol
)

type token struct {
	kind tokenKind
	text string
	// at counts characters from 1.
	at int
}

func (t token) refuse(format string, args ...any) error {
	return fault.Invalid("where, at character %d: "+format, append([]any{t.at}, args...)...)
}

// tokenSyntax has one group for each kind of token, in their order.
var tokenSyntax = regexp.MustCompile(`^(?:([\pL_][\pL\pN_]*)|("(?:[^"]|"")*"|` + "`(?:[^`]|``)*`" +
	`)|('(?:[^']|'')*')|([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(<=|>=|<>|!=|==|[=<>(),.]))`)

func scan(source string) (tokens []token, _ error) {
	for rest, at := source, 1; ; {
		trimmed := strings.TrimSpace(rest)
		at += utf8.RuneCountInString(rest[:strings.Index(rest, trimmed)])
		if trimmed == "" {
			return append(tokens, token{kind: end, at: at}), nil
		}
		groups := tokenSyntax.FindStringSubmatch(trimmed)
		if groups == nil {
			return nil, token{at: at}.refuse("%.20q starts no name, value or operator; is a quote left open?", trimmed)
		}
		next := token{kind: word, text: groups[0], at: at}
		for groups[next.kind] == "" {
			next.kind++
		}
		if quote := next.text[:1]; next.kind == quotedName || next.kind == text {
			next.text = strings.ReplaceAll(next.text[1:len(next.text)-1], quote+quote, quote)
		}
		tokens, rest, at = append(tokens, next), trimmed[len(groups[0]):], at+utf8.RuneCountInString(groups[0])
	}
}

// Parse reads a condition. Its errors say at which character the fault is.
func Parse(source string) (*Condition, error) {
	if len(source) > maxBytes {
		return nil, fault.Invalid("where is longer than %d KiB", maxBytes>>10)
	}
	tokens, err := scan(source)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens}
	condition, err := p.disjunction()
	if err == nil && p.tokens[0].kind != end {
		return nil, p.expected("AND, OR or the end")
	}
	return condition, err
}

type parser struct {
	tokens []token
	depth  int
}

// take passes the next token if it is one of some keywords or symbols.
func (p *parser) take(options ...string) bool {
	next := p.tokens[0]
	for _, option := range options {
		if (next.kind == word || next.kind == symbol) && strings.EqualFold(next.text, option) {
			p.tokens = p.tokens[1:]
			return true
		}
	}
	return false
}

func (p *parser) expected(what string) error {
	if next := p.tokens[0]; next.kind != end {
		return next.refuse("expected %s, and found %.40q", what, next.text)
	}
	return p.tokens[0].refuse("expected %s, and found the end", what)
}

func (p *parser) disjunction() (*Condition, error) {
	return p.joined(or, func() (*Condition, error) { return p.joined(and, p.factor) })
}

func (p *parser) joined(by operator, part func() (*Condition, error)) (*Condition, error) {
	all := &Condition{operator: by}
	for len(all.parts) == 0 || p.take(string(by)) {
		next, err := part()
		if err != nil {
			return nil, err
		}
		all.parts = append(all.parts, next)
	}
	return all, nil
}

func (p *parser) factor() (*Condition, error) {
	if p.depth == maxDepth {
		return nil, p.tokens[0].refuse("the condition is nested more than %d deep", maxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.take("NOT"):
		return negated(p.factor())
	case p.take("("):
		inner, err := p.disjunction()
		if err == nil && !p.take(")") {
			err = p.expected("a closing bracket")
		}
		return inner, err
	}
	column, err := p.column()
	if err != nil {
		return nil, err
	}
	return p.test(column)
}

func negated(c *Condition, err error) (*Condition, error) {
	if err == nil {
		c.negate()
	}
	return c, err
}

func (p *parser) column() (token, error) {
	column := p.tokens[0]
	var names []string
	for len(names) == 0 || p.take(".") {
		if kind := p.tokens[0].kind; kind != word && kind != quotedName {
			return token{}, p.expected("a column")
		}
		names, p.tokens = append(names, p.tokens[0].text), p.tokens[1:]
	}
	column.text = strings.Join(names, ".")
	return column, nil
}

func (p *parser) test(column token) (*Condition, error) {
	if p.take("IS") {
		c := &Condition{operator: isNull, column: column}
		if p.take("NOT") {
			c.negate()
		}
		if !p.take("NULL") {
			return nil, p.expected("NULL")
		}
		return c, nil
	}
	if p.take("NOT") {
		return negated(p.among(column, "IN or BETWEEN"))
	}
	spelt := p.tokens[0].text
	if !p.take("=", "==", "!=", "<>", "<", "<=", ">", ">=") {
		return p.among(column, "a comparison, IN, BETWEEN or IS")
	}
	return p.compare(column, operator(strings.NewReplacer("==", "=", "<>", "!=").Replace(spelt)))
}

func (p *parser) among(column token, otherwise string) (*Condition, error) {
	if p.take("BETWEEN") {
		from, err := p.compare(column, atLeast)
		if err != nil {
			return nil, err
		}
		if !p.take("AND") {
			return nil, p.expected("AND")
		}
		to, err := p.compare(column, atMost)
		return &Condition{operator: and, parts: []*Condition{from, to}}, err
	}
	if !p.take("IN") {
		return nil, p.expected(otherwise)
	}
	if !p.take("(") {
		return nil, p.expected("an opening bracket")
	}
	list := &Condition{operator: or}
	for len(list.parts) == 0 || p.take(",") {
		one, err := p.compare(column, equal)
		if err != nil {
			return nil, err
		}
		list.parts = append(list.parts, one)
	}
	if !p.take(")") {
		return nil, p.expected("a comma or a closing bracket")
	}
	return list, nil
}

func (p *parser) compare(column token, by operator) (*Condition, error) {
	// The column decides the type, so DATE '2024-01-31' is as '2024-01-31'.
	typed := p.take("DATE", "TIME", "TIMESTAMP")
	value := p.tokens[0]
	switch {
	case value.kind == text, value.kind == number && !typed:
		p.tokens = p.tokens[1:]
	case typed || !p.take("TRUE", "FALSE"):
		return nil, p.expected("a number, TRUE, FALSE or a 'value in single quotes'")
	}
	return &Condition{operator: by, column: column, value: value}, nil
}
