package health

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

type rig struct {
	*testkit.Graph
	t        *testing.T
	surveyor *Surveyor
	site     cluster.Site
	// manifests counts the surveyor's reads of manifests and their lists. It has no cache that could hide one.
	manifests atomic.Int64
	rows      int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, surveyor: NewSurveyor(t.Context(), testkit.Bounds(), slog.New(slog.DiscardHandler))}
	t.Cleanup(func() { require.NoError(t, r.surveyor.Close()) })
	r.Graph = testkit.NewGraph(t, "nodes: {A: {index: false}, B: {index: false}, Empty: {}}")
	view := r.Reopen()
	view.Cache = cache.New(0)
	view.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if strings.HasSuffix(call.Key, ".avro") {
			r.manifests.Add(1)
		}
		return do()
	})
	r.site = cluster.Site{Name: r.Name, Lifetime: r.Lifetime, Graph: view.Graph}
	return r
}

// add gives a table so many files of one row.
func (r *rig) add(table string, files int) {
	var lines []string
	for range files {
		lines = append(lines, fmt.Sprintf(`{"type":%q,"id":"%d","data":{}}`, table, r.rows))
		r.rows++
	}
	r.Load(1, lines...)
}

func (r *rig) survey() *Survey {
	survey, err := r.surveyor.Survey(r.t.Context(), r.site, nil)
	require.NoError(r.t, err)
	return survey
}

func (r *rig) of(key string) contract.TableHealth {
	return r.survey().Page(contract.HealthQuery{Search: key}).Tables[0]
}

func TestAScoreFallsWithEachKindOfDebtAndARunRestoresIt(t *testing.T) {
	r := newRig(t)
	r.add("A", 1)
	require.EqualValues(t, 100, r.of("node:A").Score, "one small file is the best that the table can be")
	require.EqualValues(t, 100, r.of("node:Empty").Score)
	r.add("A", 2)
	require.Equal(t, contract.GradeGood, r.of("node:A").Grade)
	r.add("A", 37)
	small := r.of("node:A")
	require.Equal(t, contract.GradeFair, small.Grade)
	require.Equal(t, "40 data files could be 1", small.Reasons[0])
	require.Equal(t, []string{"graphkeep optimize --tables node:A"}, small.Commands)
	require.Equal(t, []uint64{40, 40, small.Bytes}, []uint64{small.DataFiles, small.SmallFiles, small.RewriteBytes})

	r.Delete("node:A", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9")
	deleted := r.of("node:A")
	require.Less(t, deleted.Score, small.Score)
	require.Contains(t, deleted.Reasons, "25% of the stored rows are deleted")

	r.Optimize()
	healed := r.of("node:A")
	require.EqualValues(t, 100, healed.Score)
	require.Empty(t, append(healed.Reasons, healed.Commands...))
}

func TestOnlyAChangedTablesManifestsAreRead(t *testing.T) {
	r := newRig(t)
	r.add("A", 6)
	r.add("B", 6)
	r.survey()
	require.Positive(t, r.manifests.Swap(0))
	r.survey()
	r.add("Empty", 1)
	r.survey()
	require.EqualValues(t, 2, r.manifests.Swap(0), "the list and the one manifest of the table that changed")

	// In an attached catalog, or once its retention is looked at again, the table is loaded anew.
	site := r.surveyor.siteOf(r.site)
	site.lastOf("node:A").recheckAt = time.Time{}
	report, err := r.surveyor.Survey(t.Context(), r.site, []string{"node.A"})
	require.NoError(t, err)
	require.EqualValues(t, 6, report.Totals.DataFiles)
	require.Zero(t, r.manifests.Load())
}

func TestATableThatCannotBeReadSaysWhyAndHidesNoOther(t *testing.T) {
	r := newRig(t)
	r.add("A", 2)
	r.add("B", 2)
	require.NoError(t, os.Remove(r.HeadTable("node:B").Metadata.CurrentSnapshot().ManifestList))
	page := r.survey().Page(contract.HealthQuery{})
	require.Equal(t, []uint64{3, 2, 1}, []uint64{page.Totals.Tables, page.Totals.Good, page.Totals.Blocked})
	require.Equal(t, "node:B", page.Tables[0].TypeKey)
	require.Zero(t, page.Tables[0].Score)
	require.Contains(t, page.Tables[0].Reasons[0], `manifest list of table "node:B" cannot be read`)
	report, err := r.surveyor.Report(t.Context(), r.site, "node:B")
	require.NoError(t, err)
	require.Equal(t, page.Tables[0], report.Health)
}

func TestPagesSearchSortAndHide(t *testing.T) {
	r := newRig(t)
	r.add("A", 2)
	r.add("B", 5)
	survey := r.survey()
	keys := func(survey *Survey, query contract.HealthQuery) (all []string) {
		for more := true; more; more = query.Cursor != "" {
			require.NoError(t, CheckQuery(query))
			page := survey.Page(query)
			for _, table := range page.Tables {
				all = append(all, strings.TrimPrefix(table.TypeKey, "node:"))
			}
			query.Cursor = page.NextCursor
		}
		return all
	}
	require.Equal(t, []string{"B", "A", "Empty"}, keys(survey, contract.HealthQuery{Limit: 2}))
	require.Equal(t, []string{"Empty", "B", "A"}, keys(survey, contract.HealthQuery{Limit: 1, Sort: "name", Reverse: true}))
	require.Equal(t, []string{"Empty"}, keys(survey, contract.HealthQuery{Search: "NODE.e"}))
	require.Empty(t, keys(survey, contract.HealthQuery{Cursor: "9"}))
	for _, order := range contract.HealthOrder("").Values() {
		require.Len(t, keys(survey, contract.HealthQuery{Sort: contract.HealthOrder(order)}), 3)
	}
	rest := survey.Without(func(key string) bool { return key == "node:B" })
	require.Equal(t, []string{"A", "Empty"}, keys(rest, contract.HealthQuery{}))
	require.EqualValues(t, 2, rest.Totals.DataFiles)
	require.Error(t, CheckQuery(contract.HealthQuery{Sort: "size"}))
	require.Error(t, CheckQuery(contract.HealthQuery{Cursor: "-1"}))
}

func TestARecentSurveyIsAnsweredAtOnceAndRenewedBehind(t *testing.T) {
	r := newRig(t)
	files := func(maxAge time.Duration) uint64 {
		survey, err := r.surveyor.Recent(t.Context(), r.site, maxAge)
		require.NoError(t, err)
		return survey.Totals.DataFiles
	}
	require.Zero(t, files(time.Hour))
	r.add("A", 2)
	require.Zero(t, files(time.Hour))
	require.Eventually(t, func() bool { return files(time.Nanosecond) == 2 }, time.Minute, time.Millisecond)
}

func TestAReportHasATablesFilesAndPartitions(t *testing.T) {
	r := newRig(t)
	r.add("A", 3)
	report, err := r.surveyor.Report(t.Context(), r.site, "node:A")
	require.NoError(t, err)
	bytes := report.Health.Bytes
	require.Equal(t, contract.SizeClass{Files: 3, Bytes: bytes, Small: true}, report.FileSizes[0])
	require.Equal(t, contract.SizeClass{FromBytes: 64 << 20}, report.FileSizes[7])
	require.Equal(t, []contract.PartitionHealth{{DataFiles: 3, SmallFiles: 3, Bytes: bytes, FilesToRewrite: 3}}, report.WorstPartitions)
	require.True(t, report.Snapshots[0].Current)
	for _, key := range []string{"node:None", "node:*", "A", ""} {
		_, err = r.surveyor.Report(t.Context(), r.site, key)
		require.True(t, fault.Is(err, contract.CodeNotFound), "%q: %v", key, err)
	}
}

func TestACommandNamesItsTableWhateverTheName(t *testing.T) {
	for _, key := range []string{"db:a b", `db:"q"`, "db:it's", "db:$(x);`y`", "db:<script>", "db:*", "db:a\nb"} {
		command := strings.Replace(commandFor(contract.KindOptimize, key), "graphkeep optimize --tables", "printf %s", 1)
		argument, err := exec.CommandContext(t.Context(), "sh", "-c", command).Output()
		require.NoError(t, err)
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		tables := flags.StringSlice("tables", nil, "")
		require.NoError(t, flags.Set("tables", string(argument)))
		require.Equal(t, []string{key}, *tables)
	}
}
