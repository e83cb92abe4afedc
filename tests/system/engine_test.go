package system

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var fullCatalog = flag.Bool("full-catalog", false, "optimize 10,000 tables and 20,000 fragments, which takes minutes")

// churn upserts and deletes, each time as a new process, the people and edges
// whose number is writer modulo 3. It keeps rows, which holds only those, up to date.
func churn(sh shell, target string, writer int, rows map[string]string, more func() bool) {
	random := rand.New(rand.NewPCG(uint64(writer), 0))
	for step := 0; more() || step < 8; step++ {
		n := 3*random.IntN(40) + writer
		person, edge := fmt.Sprint("p", n), fmt.Sprint("k", n)
		var result ran
		switch step % 4 {
		case 1:
			result = sh.try("delete", "--target", target, "--table", "node:Person", person)
			delete(rows, person)
		case 3:
			result = sh.try("delete", "--target", target, "--table", "edge:Knows", edge)
			delete(rows, edge)
		default:
			rows[person] = fmt.Sprintf(`{"type":"Person","id":%q,"data":{"name":"Step %d","age":1}}`, person, step)
			rows[edge] = fmt.Sprintf(`{"edge":"Knows","id":%q,"from":"p0","to":"p%d","data":{}}`, edge, step)
			result = sh.feed(rows[person]+"\n"+rows[edge]).try("load", "--target", target, "-")
		}
		if result.code != 0 {
			sh.t.Errorf("step %d of writer %d: %s", step, writer, result.stderr)
			return
		}
	}
}

// immutableFiles counts the files of a root's graphs, apart from refs and cleanup's own lists.
func immutableFiles(t *testing.T, root string) (files, bytes uint64) {
	require.NoError(t, filepath.Walk(filepath.Join(root, "graphs"), func(path string, info fs.FileInfo, err error) error {
		if folder := filepath.Base(filepath.Dir(path)); err == nil && !info.IsDir() && folder != "refs" && folder != "condemned" {
			files, bytes = files+1, bytes+uint64(info.Size())
		}
		return err
	}))
	return files, bytes
}

func TestWritersKeepGoingBesideServedAndDirectRuns(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 10), shell{t: t}.as("operator")
	server := serveRoot(t, root, nil)
	owned := []map[string]string{{}, {}, {}}
	for i, line := range strings.Split(strings.TrimSpace(testRows(0, 100)), "\n") {
		owned[i/3%3][fmt.Sprintf("%c%d", "cpk"[i%3], i/3)] = line
	}

	// Everything goes on until each sort of run has published a few times.
	targets, published := []string{root, server.API}, make([]atomic.Int64, 2)
	more := func() bool { return min(published[0].Load(), published[1].Load()) < 4 && !t.Failed() }
	var working sync.WaitGroup
	for writer, rows := range owned {
		working.Go(func() { churn(sh, targets[writer/2], writer, rows, more) })
	}
	for i, target := range targets {
		working.Go(func() {
			for more() {
				result := sh.try("optimize", "--target", target, "--json")
				if result.code != 0 || strings.Contains(result.stdout, `"failed"`) {
					t.Errorf("optimize %s: %s%s", target, result.stdout, result.stderr)
				} else if strings.Contains(result.stdout, "published_commit") {
					published[i].Add(1)
				}
			}
		})
	}
	working.Wait()
	sh.run("delete", "--target", root, "--table", "node:City", "c0")
	delete(owned[0], "c0")

	var want []string
	for _, rows := range owned {
		want = slices.AppendSeq(want, maps.Values(rows))
	}
	slices.Sort(want)
	require.Equal(t, want, testkit.SortedLines(sh.run("export", "--target", root)))
	require.Len(t, strings.Fields(sh.run("neighbors", "--target", root, "--table", "edge:Knows", "p0")), strings.Count(strings.Join(want, ""), `"from":"p0"`))

	files, bytes := immutableFiles(t, root)
	commits := len(runJSON[[]contract.Commit](sh, "log", "--target", root))
	cleaned := runJSON[contract.OperationEnvelope](sh, "cleanup", "--target", server.API, "--keep", "1", "--confirm").Operation.Outcome
	filesLeft, bytesLeft := immutableFiles(t, root)
	require.Equal(t, []uint64{uint64(commits - 1), files - filesLeft, bytes - bytesLeft}, []uint64{*cleaned.CommitsRemoved, *cleaned.FilesRemoved, *cleaned.BytesRemoved})
	require.Equal(t, want, testkit.SortedLines(sh.run("export", "--target", root)))

	status := runJSON[contract.Status](sh, "status", "--target", root).Tables
	require.EqualValues(t, 1, status[1].DeletedRows)
	require.Equal(t, testkit.ByValue(t, want), testkit.IcebergRows(t, status...))
}

func TestServedWorkThatIsOvertakenOrFailsSaysWhatItDid(t *testing.T) {
	t.Parallel()
	root, sh, f := newRoot(t, 3), shell{t: t}, newFaults(t)
	server := serveRoot(t, root, f.env)

	stalled, id := f.stallBefore(takesGate), client.NewOperationID()
	_, err := server.graph("operator").SubmitOptimize(t.Context(), contract.OptimizeRequest{OperationID: id})
	require.NoError(t, err)
	stalled.await()
	sh.run("optimize", "--target", root, "--tables", "node:Person")
	stalled.release()
	tables := server.await(id).Outcome.Tables
	require.Equal(t, contract.TableOptimized, tables[0].Outcome)
	require.Equal(t, contract.DeferConflict, tables[2].Reason)
	require.Equal(t, testkit.SortedLines(testRows(0, 30)), testkit.SortedLines(sh.run("export", "--target", root)))

	// Each attempt of the cleanup deletes one file and then fails.
	f.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Delete {
			return errors.Join(os.Remove(filepath.Join(root, call.Key)), syscall.EIO)
		}
		return do()
	})
	files, bytes := immutableFiles(t, root)
	id = client.NewOperationID()
	_, err = server.graph("operator").SubmitCleanup(t.Context(), contract.CleanupRequest{OperationID: id, Keep: new(uint64(1)), Confirm: true})
	require.NoError(t, err)
	failed := server.await(id)
	require.Equal(t, contract.StateFailed, failed.State)
	filesLeft, bytesLeft := immutableFiles(t, root)
	require.Greater(t, files-filesLeft, uint64(1))
	require.Equal(t, []uint64{5, files - filesLeft, bytes - bytesLeft}, []uint64{*failed.Outcome.CommitsRemoved, *failed.Outcome.FilesRemoved, *failed.Outcome.BytesRemoved})
}

func TestAServedRunOverALargeCatalogEnds(t *testing.T) {
	t.Parallel()
	tables, fragments := 1100, 500
	if *fullCatalog {
		tables, fragments = 10_000, 20_000
	}
	var schema, once, many strings.Builder
	schema.WriteString("nodes:\n")
	for i := range tables {
		fmt.Fprintf(&schema, "  T%05d: {properties: {v: int}}\n", i)
		if *fullCatalog || i%20 == 0 {
			fmt.Fprintf(&once, `{"type":"T%05d","id":"first","data":{"v":1}}`+"\n", i)
		}
	}
	root, sh := filepath.Join(t.TempDir(), "root"), shell{t: t}.as("operator")
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, schema.String(), testPolicy, "g"))
	sh.feed(once.String()).run("load", "--target", root, "-")
	store, err := storage.NewLocal(root)
	require.NoError(t, err)
	testkit.OpenGraph(t, store).AddFragments("node:T00000", fragments-1, func(i int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint("r", i))
		rows.Field(1).(*array.Int32Builder).Append(1)
		fmt.Fprintf(&many, `{"type":"T00000","id":"r%d","data":{"v":1}}`+"\n", i)
	})

	operation := runJSON[contract.OperationEnvelope](sh, "optimize", "--target", serveRoot(t, root, nil).API, "--max-gate-hold", "300").Operation
	require.Equal(t, contract.StateSucceeded, operation.State)
	t.Logf("compute %d ms, gate hold %d ms", *operation.Timings.ComputeMS, *operation.Timings.GateHoldMS)
	require.Len(t, operation.Outcome.Tables, 1024)
	require.EqualValues(t, fragments, operation.Outcome.Tables[0].FragmentsRemoved)
	more := operation.Outcome.MoreTables
	require.EqualValues(t, tables-1024, more[contract.TableOptimized]+more[contract.TableUnchanged])
	require.NotZero(t, more[contract.TableOptimized])
	for _, table := range runJSON[contract.Status](sh, "status", "--target", root).Tables {
		require.False(t, table.NeedsOptimize, table.TypeKey)
	}
	require.Equal(t, testkit.SortedLines(once.String()+many.String()), testkit.SortedLines(sh.run("export", "--target", root)))
}

func TestDirectOptimizeTakesBoundsAsFlags(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 3), shell{t: t}
	outcome := runJSON[contract.DirectResult](sh, "optimize", "--target", root, "--max-source-fragments", "2", "--max-gate-hold", "0").Outcome
	require.Equal(t, "source_fragments is 3, above the ceiling of 2", outcome.Tables[0].Detail)
	require.Equal(t, contract.DeferGateHoldLimit, outcome.Tables[1].Reason)
	require.Equal(t, 64, sh.try("optimize", "--target", root, "--deleted-percent", "101").code)
}
