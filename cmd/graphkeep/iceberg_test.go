package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// pyIceberg runs a step of the PyIceberg script against a server, as the writer.
func pyIceberg[T any](t *testing.T, server *served, step ...string) T {
	t.Helper()
	args := append([]string{server.API + "/iceberg", tokenOf("writer")}, step...)
	return parse[T](t, string(testkit.Python(t, "testdata/iceberg_client.py", args...)))
}

func outcomesByKey(tables []contract.TableOutcome) map[string]contract.TableOutcome {
	byKey := map[string]contract.TableOutcome{}
	for _, table := range tables {
		byKey[table.TypeKey] = table
	}
	return byKey
}

func TestPyIcebergUsesTheCatalog(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "python")
	root, outside := newRoot(t, 1), t.TempDir()
	settings := []string{"GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES=" + outside, "GRAPHKEEP_CLEANUP_GRACE_SECONDS=0"}
	server := serveRoot(t, root, settings)
	operator := shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + server.API)

	toured := pyIceberg[struct {
		People  []string `json:"people"`
		Refusal string   `json:"refusal"`
	}](t, server, "tour", outside)
	require.Equal(t, []string{"p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9"}, toured.People)
	require.Contains(t, toured.Refusal, "belongs to the graph's schema")

	// A command on the root reads outside it only under its own setting.
	direct := shell{t: t}.with("GRAPHKEEP_TARGET=" + root)
	barred := direct.try("optimize", "--tables", "tour:back")
	require.Contains(t, barred.stdout+barred.stderr, "GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES")
	require.Contains(t, direct.with(settings...).run("optimize", "--dry-run", "--tables", "tour:back"), "rewrite 3 small")

	type reading struct {
		Head       []string `json:"head"`
		Tag        []string `json:"tag"`
		Fragments  int      `json:"fragments"`
		Partitions int      `json:"partitions"`
		Snapshots  int      `json:"snapshots"`
		Operation  string   `json:"operation"`
	}
	before := pyIceberg[reading](t, server, "write")
	require.Len(t, before.Head, 40*6-8-1-5)
	require.Len(t, before.Tag, 25*6)
	require.Greater(t, before.Fragments, 100)

	outcomes := outcomesByKey(runJSON[contract.OperationEnvelope](operator, "optimize").Operation.Outcome.Tables)
	require.Equal(t, contract.TableOptimized, outcomes["shop:orders"].Outcome, outcomes["shop:orders"].Detail)
	require.Equal(t, contract.TableOptimized, outcomes["tour:back"].Outcome, outcomes["tour:back"].Detail)
	require.Equal(t, contract.TableFailed, outcomes["tour:v1"].Outcome)
	require.Contains(t, outcomes["tour:v1"].Detail, "format version 1")
	operator.run("cleanup", "--keep", "1", "--confirm")

	after := pyIceberg[reading](t, server, "read")
	require.Equal(t, before.Head, after.Head)
	require.Equal(t, before.Tag, after.Tag)
	require.Equal(t, "replace", after.Operation)
	require.Equal(t, after.Partitions, after.Fragments)
	require.LessOrEqual(t, after.Partitions, before.Partitions)
}
