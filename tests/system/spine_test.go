package system

import (
	"fmt"
	"net/http"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestOneRequestPublishesOneCommit(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 5), shell{t: t}
	commits := len(runJSON[[]contract.Commit](sh, "log", "--target", root))
	server := serveRoot(t, root, nil)

	const id, body = "01JC0000000000000000000000", `{"operation_id": "01JC0000000000000000000000", "max_gate_hold_ms": 30000}`
	accepted := server.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", body)
	require.Equal(t, http.StatusAccepted, accepted.status, accepted.body)
	operation := server.await(id)
	require.Equal(t, contract.StateSucceeded, operation.State)
	require.Equal(t, "scheduler", operation.Principal)

	log := runJSON[[]contract.Commit](sh, "log", "--target", root)
	require.Len(t, log, commits+1)
	require.Equal(t, operation.PublishedCommit, log[0].Commit)
	require.Equal(t, operation.InputCommit, *log[0].Parent)
	for i, table := range runJSON[contract.Status](sh, "status", "--target", root).Tables {
		require.EqualValues(t, 1, table.Fragments, table.TypeKey)
		require.False(t, table.NeedsOptimize, table.TypeKey)
		require.EqualValues(t, 5, operation.Outcome.Tables[i].FragmentsRemoved)
	}
	require.Equal(t, testkit.SortedLines(testRows(0, 50)), testkit.SortedLines(sh.as("writer").run("export", "--target", server.API)))

	repeated := server.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", body)
	require.Equal(t, http.StatusOK, repeated.status)
	require.Equal(t, operation, parse[contract.OperationEnvelope](t, repeated.body).Operation)
	idle := runJSON[contract.OperationEnvelope](sh.as("scheduler"), "optimize", "--target", server.API).Operation
	require.Equal(t, contract.StateSucceeded, idle.State)
	require.Empty(t, idle.PublishedCommit)
	require.Len(t, runJSON[[]contract.Commit](sh, "log", "--target", root), commits+1)

	require.Zero(t, server.signal(syscall.SIGTERM))
	require.Equal(t, operation, serveRoot(t, root, nil).await(id), "the record outlives the server")
}

func TestTemporalCLIReadsARunAfterARestart(t *testing.T) {
	t.Parallel()
	cli, root, id := testkit.Tool(t, "temporal"), newRoot(t, 2), client.NewOperationID()
	server := serveRoot(t, root, nil)
	answer, err := server.graph("scheduler").Optimize(t.Context(), contract.OptimizeRequest{OperationID: id}, client.WaitOptions{})
	require.NoError(t, err)
	temporal := func(args ...string) string {
		output, err := exec.CommandContext(t.Context(), cli, append(args, "--address", server.Temporal, "--workflow-id", id)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	require.Contains(t, temporal("workflow", "result"), "COMPLETED")

	require.Zero(t, server.signal(syscall.SIGTERM))
	server = serveRoot(t, root, nil)
	described := temporal("workflow", "describe")
	for _, want := range []string{"optimize", "graph", "actor", answer.Operation.PublishedCommit} {
		require.Contains(t, described, want)
	}
	require.Contains(t, temporal("workflow", "query", "--type", "record"), fmt.Sprintf(`"state":%q`, contract.StateSucceeded))
}
