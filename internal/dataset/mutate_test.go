package dataset_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func batchOf(key string, operations ...contract.MutationOperation) contract.MutationBatch {
	return client.New("", "").Graph(testkit.GraphName).NewBatch("test", key, operations...)
}

func putItem(id string, n int) contract.MutationOperation {
	return client.Upsert("node:Item", id, []byte(item(id, n)))
}

func apply(t *testing.T, g *testkit.Graph, batch contract.MutationBatch) (commit string, _ error) {
	result, err := dataset.Mutation{Actor: "test", Batch: batch, TargetBytes: 1 << 30}.Apply(t.Context(), g.Graph)
	if err != nil {
		return "", err
	}
	return strings.TrimPrefix(*result.ResultRef, "commit:"), nil
}

func mustApply(t *testing.T, g *testkit.Graph, batch contract.MutationBatch) string {
	t.Helper()
	commit, err := apply(t, g, batch)
	require.NoError(t, err)
	return commit
}

func TestABatchIsOneCommitWhoseOperationsApplyInOrder(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		g, want := testkit.NewGraphIn(r, t.TempDir(), loadSchema), map[string]string{}
		for round := range 2 {
			var operations []contract.MutationOperation
			for n := range rapid.IntRange(1, 6).Draw(r, "operations") {
				id := rapid.SampledFrom([]string{"a", "b/c"}).Draw(r, "id")
				operation, line := putItem(id, n), item(id, n)
				edge := rapid.Bool().Draw(r, "edge")
				if edge {
					line = fmt.Sprintf(`{"edge":"Link","id":%q,"from":"x","to":"%d","data":{}}`, id, n)
					operation = client.Upsert("edge:Link", id, fmt.Appendf(nil, `{"edge":"Link","from":"x","to":"%d"}`, n))
					operation.Action = contract.MutationLink
				}
				want[operation.TargetID] = line
				if rapid.Bool().Draw(r, "removes") {
					operation.PayloadRef = nil
					operation.Action = map[bool]contract.MutationAction{true: "unlink", false: "delete"}[edge]
					delete(want, operation.TargetID)
				}
				operations = append(operations, operation)
			}
			commit := mustApply(t, g, batchOf(fmt.Sprint(round), operations...))
			require.Len(r, g.Log(), round+2)
			require.Equal(r, commit, g.Log()[0].Commit)
			require.Equal(r, slices.Sorted(maps.Values(want)), g.Export(""))
		}
	})
}

func TestARepeatedBatchGetsItsCommitWhateverCameBetween(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	artifact, err := dataset.PutArtifact(t.Context(), g.Graph, strings.NewReader(item("a", 1)), "")
	require.NoError(t, err)
	stored := putItem("a", 0)
	stored.PayloadRef, stored.PayloadDigest = &artifact.ContentRef, &artifact.Digest
	first := batchOf("key", stored)
	first.ExpectedGraphVersion = new(uint64(0))
	commit := mustApply(t, g, first)
	require.Equal(t, []string{item("a", 1)}, g.Export(""))

	for n := range 70 {
		mustApply(t, g, batchOf(fmt.Sprint(n), putItem("a", n)))
	}
	g.Optimize()
	g.CleanUp(0)
	require.True(t, fault.Is(dataset.GetArtifact(t.Context(), g.Graph, artifact.Digest, io.Discard), contract.CodeNotFound))

	g = g.Reopen()
	first.Context.RequestID, first.SubmittedAtMS = "another", 1
	require.Equal(t, commit, mustApply(t, g, first))
	for n := range 70 {
		mustApply(t, g, batchOf(fmt.Sprint(n), putItem("a", n)))
	}
	_, err = apply(t, g, batchOf("key", putItem("a", 2)))
	require.ErrorContains(t, err, "IDEMPOTENCY_CONFLICT")
	_, err = dataset.Mutation{Actor: "other", Batch: first}.Apply(t.Context(), g.Graph)
	require.ErrorContains(t, err, "IDEMPOTENCY_CONFLICT")
	first.IdempotencyKey = "new"
	_, err = apply(t, g, first)
	require.ErrorContains(t, err, "the graph is at version 72")
	require.Len(t, g.Log(), 1)
	require.Equal(t, []string{item("a", 69)}, g.Export(""))
}

func TestWhatABatchCannotDoIsRefusedByName(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	type batch = contract.MutationBatch
	payload := func(line string) func(*batch) {
		return func(b *batch) { b.Operations[1] = client.Upsert("node:Item", "b", []byte(line)) }
	}
	for want, change := range map[string]func(*batch){
		`graph is "h"`:                   func(b *batch) { b.Graph = "h" },
		"placement_epoch":                func(b *batch) { b.PlacementEpoch = new(uint64) },
		"idempotency key":                func(b *batch) { b.IdempotencyKey = " " },
		"operations has 0":               func(b *batch) { b.Operations = nil },
		`operations[1].domain is "rdf"`:  func(b *batch) { b.Operations[1].Domain = contract.DomainRDF },
		`action is "append"`:             func(b *batch) { b.Operations[1].Action = contract.MutationAppend },
		"needs an edge table":            func(b *batch) { b.Operations[1].Action = contract.MutationLink },
		"must be null for delete":        func(b *batch) { b.Operations[1].Action = contract.MutationDelete },
		"operations[1].expected_version": func(b *batch) { b.Operations[1].ExpectedVersion = new(uint64) },
		"operations[1].target_id":        func(b *batch) { b.Operations[1].TargetID = "b" },
		"has no table":                   func(b *batch) { b.Operations[1].TargetID = "node:None/b" },
		"payload_ref must hold":          func(b *batch) { b.Operations[1].PayloadRef = nil },
		"payload_ref must start":         func(b *batch) { b.Operations[1].PayloadRef = new("file:row") },
		"not base64":                     func(b *batch) { b.Operations[1].PayloadRef = new(contract.PayloadPrefix + "!") },
		"64 hexadecimal":                 func(b *batch) { b.Operations[1].PayloadRef = new("artifact:../refs") },
		"upload it again":                func(b *batch) { b.Operations[1].PayloadRef = new("artifact:" + strings.Repeat("0", 64)) },
		"payload_digest":                 func(b *batch) { b.Operations[1].PayloadDigest = new(strings.Repeat("0", 64)) },
		`has the id "c"`:                 payload(item("c", 1)),
		`a row of "node:All"`:            payload(all("b", nil)),
		`field "n"`:                      payload(`{"type":"Item"}`),
		"one JSON object":                payload(""),
	} {
		refused := batchOf("key", putItem("a", 1), putItem("b", 2))
		change(&refused)
		_, err := apply(t, g, refused)
		require.ErrorContains(t, err, want)
		require.True(t, fault.Is(err, contract.CodeBadRequest), want)
	}
	require.Len(t, g.Log(), 1)
}

func TestAnArtifactIsBoundedCheckedAndKeptThroughTheGrace(t *testing.T) {
	g, digest := testkit.NewGraph(t, loadSchema), fmt.Sprintf("%x", sha256.Sum256([]byte("content")))
	_, err := dataset.PutArtifact(t.Context(), g.Graph, endless('x'), "")
	require.True(t, fault.Is(err, contract.CodePayloadTooLarge))
	_, err = dataset.PutArtifact(t.Context(), g.Graph, strings.NewReader("contend"), digest)
	require.ErrorContains(t, err, "not the digest in the query")

	require.NoError(t, storage.Write(t.Context(), g.Store, "artifacts/"+digest+"/0", []byte("damaged")))
	var out bytes.Buffer
	require.ErrorContains(t, dataset.GetArtifact(t.Context(), g.Graph, digest, &out), "no sound artifact")
	_, err = dataset.PutArtifact(t.Context(), g.Graph, strings.NewReader("content"), "sha256:"+digest)
	require.NoError(t, err)
	g.CleanUp(time.Hour)
	require.NoError(t, dataset.GetArtifact(t.Context(), g.Graph, digest, &out))
	require.Equal(t, "content", out.String())
}

func TestALoadUnderAKeyGoesOnWhereItStopped(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	load := func(lines ...string) (contract.LoadResult, error) {
		query := contract.LoadQuery{Mode: contract.LoadAppend, BatchRows: 2, IdempotencyKey: "key"}
		return loadInputs(t, g, dataset.Load{LoadQuery: query}, dataset.Input{Reader: strings.NewReader(strings.Join(lines, "\n"))})
	}
	lines := []string{item("a", 1), item("b", 2), item("c", 3), item("d", 4), item("e", 5)}
	_, err := load(lines[0], lines[1], lines[2], "bad")
	require.ErrorContains(t, err, "the first 2 rows stay")
	first, err := load(lines[:4]...)
	require.NoError(t, err)
	require.Equal(t, contract.LoadResult{Graph: "g", Rows: 4, Commits: 2, Commit: g.Log()[0].Commit}, first)
	again, err := load(lines[:4]...)
	require.NoError(t, err)
	require.Equal(t, first, again)
	for _, other := range [][]string{lines, lines[:3], lines[:2], lines[1:], nil} {
		_, err = load(other...)
		require.ErrorContains(t, err, "IDEMPOTENCY_CONFLICT")
	}
	require.Len(t, g.Log(), 3)
	require.Equal(t, lines[:4], g.Export(""))
}

// Each file of testdata is a root whose head has receipts and which holds an artifact. Never write one again.
var writeRoot = flag.String("write-root", "", "add a root with receipts to testdata under this `name`")

func storedWrites(t *testing.T, g *testkit.Graph) {
	for n := range 2 {
		mustApply(t, g, batchOf(fmt.Sprint(n), putItem("a", n)))
	}
	load := dataset.Load{Actor: "test", LoadQuery: contract.LoadQuery{IdempotencyKey: "key"}}
	_, err := loadInputs(t, g, load, dataset.Input{Reader: strings.NewReader(item("b", 2))})
	require.NoError(t, err)
}

func TestWriteRoot(t *testing.T) {
	if *writeRoot == "" {
		t.Skip("only with -write-root")
	}
	// Iceberg metadata holds this path, so it is one that says nothing of the machine.
	root := filepath.Join(os.TempDir(), "graphkeep-fixture")
	require.NoError(t, os.Mkdir(root, 0o700))
	defer func() { _ = os.RemoveAll(root) }()
	g := testkit.NewGraphIn(t, root, "nodes: {Item: {properties: {n: int}}}")
	storedWrites(t, g)
	_, err := dataset.PutArtifact(t.Context(), g.Graph, strings.NewReader("content"), "")
	require.NoError(t, errors.Join(err, os.RemoveAll(filepath.Join(root, ".swap")), os.RemoveAll(filepath.Join(root, ".reserve"))))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), os.MkdirAll("testdata", 0o750)))
	require.NoError(t, os.WriteFile("testdata/"+*writeRoot+".zip", packed.Bytes(), 0o600))
}

func TestStoredReceiptsStillAnswerTheirWrites(t *testing.T) {
	fixtures, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		archive, err := zip.OpenReader(fixture)
		require.NoError(t, err)
		root := t.TempDir()
		require.NoError(t, errors.Join(os.CopyFS(root, archive), archive.Close()))
		store, err := storage.NewLocal(root)
		require.NoError(t, err)
		g := testkit.OpenGraph(t, store)
		storedWrites(t, g)
		require.Len(t, g.Log(), 4)
		require.Equal(t, []string{item("a", 1), item("b", 2)}, g.Export(""))
		require.NoError(t, dataset.GetArtifact(t.Context(), g.Graph, fmt.Sprintf("%x", sha256.Sum256([]byte("content"))), io.Discard))
	}
}
