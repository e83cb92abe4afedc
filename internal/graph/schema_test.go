package graph_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
)

func TestASchemaKeepsTheCaseAndOrderOfItsNames(t *testing.T) {
	types, err := graph.ParseSchema(`
edges:
  Knows: {from: Person, to: Person}
nodes:
  Person:
    index: false
    properties: &shared {zName: string?, no: list<long>, Embedding: vector<3>?}
  Empty:
  Robot:
    properties: {<<: *shared, no: bool}
`)
	require.NoError(t, err)
	var got []string
	for _, declared := range types {
		got = append(got, fmt.Sprint(declared.Key, " ", declared.Indexed, declared.Columns()))
	}
	require.Equal(t, []string{
		"edge:Knows true [{id string} {src string} {dst string}]",
		"node:Empty true [{id string}]",
		"node:Person false [{id string} {zName string?} {no list<long>} {Embedding vector<3>?}]",
		"node:Robot true [{id string} {no bool} {zName string?} {Embedding vector<3>?}]",
	}, got)
}

func TestABadSchemaSaysWhereAndWhy(t *testing.T) {
	bomb := "nodes:\n  A0: &a0 {}\n"
	for i := 1; i < 14; i++ {
		bomb += fmt.Sprintf("  A%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for text, want := range map[string]string{
		"":                                       "the file is empty",
		"nodes: [":                               "not valid YAML",
		"nodes:\n\tA: {}":                        `near "nodes:\n\tA: {}"`,
		"node: {}":                               `line 1, "node": unknown key; expected one of: nodes, edges`,
		"nodes: {}\n---\nedges: {}":              "a second YAML document",
		"nodes:\n  A:\n  A:":                     `line 3, "nodes.A": the key appears twice`,
		"nodes: [A]":                             "expected keys with values",
		"nodes: {a.b: {}}":                       "a name is up to 128 letters",
		"nodes: {A: {from: A}}":                  `"nodes.A.from": unknown key`,
		"nodes: {A: {index: maybe}}":             "expected true or false",
		"nodes: {A: {properties: {x: integer}}}": `"integer" is not a property type`,
		"nodes: {A: {properties: {x: }}}":        "expected a single value",
		"nodes: {A: {properties: {x: vector<0>}}}":   "needs a length",
		"nodes: {A: {properties: {x: list<list>}}}":  "not a property type",
		"nodes: {A: {properties: {ID: string}}}":     `clashes with the built-in column "id"`,
		"nodes: {A: {properties: {x: int, X: int}}}": `clashes with the property "x"`,
		"nodes: {A: }\nedges: {E: {from: A}}":        `needs "to"`,
		"nodes: {A: }\nedges: {E: {from: A, to: B}}": `"B" is not declared under nodes`,
		bomb: "aliases expand too far",
	} {
		_, err := graph.ParseSchema(text)
		require.ErrorContains(t, err, want, text)
	}
}
