package system

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// idleLake serves tables that a recorded run has seen, and of which it optimized every tenth.
func idleLake(t testing.TB, tables int) *lakeRig {
	l := newLake(t)
	for i := range tables {
		name, files := fmt.Sprintf("t%04d", i), 1
		if i%10 == 0 {
			files = 2
		}
		l.create(name)
		l.addFiles(name, files)
	}
	r := newLakeRig(l, "")
	require.NoError(t, r.awaitWorkflow(r.submit()))
	// A table fails if one of these is read. The next server has none of them in its cache.
	for _, name := range l.names() {
		for _, path := range l.stored(name) {
			require.NoError(t, os.Remove(path))
		}
	}
	r.kill()
	r.serve()
	return r
}

// idleRun checks that a run leaves every table unchanged, and counts its requests for tables and its others.
func (r *lakeRig) idleRun() (ofTables, others int64) {
	var loads, rest atomic.Int64
	r.lake.intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if strings.Contains(request.URL.Path, "/tables/") {
			loads.Add(1)
		} else {
			rest.Add(1)
		}
		server.ServeHTTP(w, request)
	})
	id := r.submit()
	require.NoError(r.t, r.awaitWorkflow(id))
	tables := r.lookup(id).Outcome.Tables
	require.Len(r.t, tables, len(r.lake.names()))
	for _, table := range tables {
		require.Equal(r.t, contract.TableUnchanged, table.Outcome, "%+v", table)
	}
	require.EqualValues(r.t, len(tables), loads.Load())
	return loads.Load(), rest.Load()
}

func TestAnIdleTableCostsOneRequestAndNoManifest(t *testing.T) {
	t.Parallel()
	r := idleLake(t, 12)
	_, others := r.idleRun()
	require.EqualValues(t, 4, others, "the configuration, the namespaces, their children and their tables")

	// What a plan depends on has changed, so the table is read again.
	transaction := r.lake.load("t0003").NewTransaction()
	require.NoError(t, transaction.SetProperties(map[string]string{"write.target-file-size-bytes": "100000"}))
	_, err := transaction.Commit(t.Context())
	require.NoError(t, err)
	states := outcomeStates(r.await(r.submit()).Outcome)
	require.Equal(t, []string{"unchanged", "failed", "unchanged"}, states[2:5])
}

// BenchmarkIdleCatalog times a served run over 1,000 tables that need nothing.
func BenchmarkIdleCatalog(b *testing.B) {
	r := idleLake(b, 1000)
	var ofTables, others int64
	for b.Loop() {
		ofTables, others = r.idleRun()
	}
	b.ReportMetric(float64(ofTables), "table-requests/op")
	b.ReportMetric(float64(others), "other-requests/op")
}
