package system

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

var autopilotSoak = flag.Duration("autopilot-soak", 0, "let a writer commit to 3 of 200 tables for this long")

func (r *rig) autopilot() contract.Autopilot {
	r.t.Helper()
	status, err := r.graph("operator").Autopilot(r.t.Context(), contract.AutopilotQuery{})
	require.NoError(r.t, err)
	return status
}

// switchOn has the autopilot look each second, unless the flags say otherwise.
func (r *rig) switchOn(actor string, flags ...string) {
	r.t.Helper()
	shell{t: r.t}.as(actor).run(append([]string{"autopilot", "on", "--target", r.API, "--every", "1s"}, flags...)...)
}

// awaitPasses returns once the autopilot has made so many passes that began after the call, and no run is under way.
func (r *rig) awaitPasses(count int) (status contract.Autopilot) {
	r.t.Helper()
	for range count + 1 {
		since := time.Now()
		r.until("the autopilot made a pass", func() bool {
			status = r.autopilot()
			return status.LastPassAt != nil && status.LastPassAt.After(since) && status.OperationID == ""
		})
	}
	return status
}

// pastRuns returns the history's operations, the oldest first.
func (r *rig) pastRuns(query contract.HistoryQuery) (all []contract.Operation) {
	r.t.Helper()
	for more := true; more; more = query.Cursor != "" {
		page, err := r.graph("operator").History(r.t.Context(), query)
		require.NoError(r.t, err)
		all, query.Cursor = append(all, page.Operations...), page.NextCursor
	}
	slices.Reverse(all)
	return all
}

func (r *rig) autopilotWorkflow() string { return "autopilot-g-" + r.data.Lifetime }

func closedWindow() string {
	now := time.Now().UTC()
	return now.Add(2*time.Hour).Format("15:04") + "-" + now.Add(3*time.Hour).Format("15:04")
}

func reasonsOf(jobs []contract.AutopilotJob) map[string]string {
	reasons := map[string]string{}
	for _, job := range jobs {
		reasons[job.TypeKey] = job.Reason
	}
	return reasons
}

func (l *lake) set(name string, properties iceberg.Properties) {
	transaction := l.load(name).NewTransaction()
	require.NoError(l.t, transaction.SetProperties(properties))
	_, err := transaction.Commit(l.t.Context())
	require.NoError(l.t, err)
}

// total reads a count of the head's summary.
func (l *lake) total(name, count string) int {
	value, err := strconv.Atoi(l.load(name).CurrentSnapshot().Summary.Properties[count])
	require.NoError(l.t, err)
	return value
}

func TestTheAutopilotKeepsUpWithAWriterAndThenRests(t *testing.T) {
	t.Parallel()
	if *autopilotSoak == 0 {
		keepUp(t, 10, time.Second, 0)
		return
	}
	together(t, map[string]func(*testing.T){
		"by default": func(t *testing.T) { keepUp(t, 200, time.Minute, *autopilotSoak) },
		"often":      func(t *testing.T) { keepUp(t, 200, 5*time.Second, *autopilotSoak) },
	})
}

// keepUp has a writer commit to three tables once a second for a time or, for none, in ten rounds with a pass between.
func keepUp(t *testing.T, tables int, every, length time.Duration) {
	l, written := newLake(t), []string{"t0", "t1", "t2"}
	for n := range tables {
		l.create(fmt.Sprint("t", n))
		l.addFile(fmt.Sprint("t", n))
	}
	r := newLakeRig(l, "")
	r.switchOn("scheduler", "--every", every.String())
	var appended, most int
	round := func(files int) {
		for _, name := range written {
			appended += l.addRows(name, files, 1000)
			most = max(most, l.total(name, "total-data-files"))
		}
	}
	for n := 0; length == 0 && n < 10; n++ {
		round(3)
		r.awaitPasses(0)
	}
	for end, tick := time.Now().Add(length), time.Tick(time.Second); time.Now().Before(end); <-tick {
		round(1)
	}
	r.until("nothing was left to do", func() bool {
		status := r.autopilot()
		rests := func(job contract.AutopilotJob) bool { return job.RetryAt != nil }
		return len(status.Next)+len(status.Running) == 0 && !slices.ContainsFunc(status.Waiting, rests)
	})
	runs := r.pastRuns(contract.HistoryQuery{})
	status := r.awaitPasses(2)
	require.EqualValues(t, tables, int(status.IdleTables)+len(status.Waiting))
	require.Len(t, r.pastRuns(contract.HistoryQuery{}), len(runs), "the operations stop with the writer")

	var rewritten int
	for _, run := range runs {
		require.Equal(t, []string{"scheduler", "succeeded"}, []string{run.Principal, string(run.State)})
		for _, table := range run.Outcome.Tables {
			rewritten += int(table.BytesWritten)
		}
	}
	t.Logf("%d runs; at most %d files; %d bytes written, %.2f times those appended",
		len(runs), most, rewritten, float64(rewritten)/float64(appended))
	require.Positive(t, rewritten)
	require.Less(t, rewritten, 6*appended)
	require.Less(t, most, int(every.Seconds())+20, "the commits of one pause, and 20")
	for _, name := range l.names() {
		if l.requireRows(name); !slices.Contains(written, name) {
			require.Len(t, l.load(name).Metadata().Snapshots(), 1, name)
		}
	}
}

func TestTheAutopilotBacksOffSurvivesAndStopsWithItsGrant(t *testing.T) {
	t.Parallel()
	r, sh := newRig(t, "", "GRAPHKEEP_METRICS_ACTOR=stranger"), shell{t: t}.as("operator")
	fragment := func() {
		for range 6 {
			r.fragment()
		}
	}
	files := func(key string) uint64 { return r.data.Reopen().Status()[key].Fragments }
	fragment()
	contents, err := r.data.HeadTable("node:Person").Contents(t.Context())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(contents.Fragments[0].Path, []byte("not Parquet"), 0o600))
	require.False(t, r.autopilot().Enabled)
	require.Empty(t, r.record().Entries())

	r.switchOn("scheduler")
	tries := func() []contract.Operation { return r.pastRuns(contract.HistoryQuery{Table: "node:Person"}) }
	r.until("the table failed three times", func() bool { return len(tries()) >= 3 })
	require.EqualValues(t, 1, files("node:City"))
	for i, try := range tries()[1:] {
		require.Equal(t, []string{"node:Person"}, try.Request.Tables)
		require.GreaterOrEqual(t, try.AcceptedAt.Sub(*tries()[i].EndedAt), 2*time.Second<<i)
	}
	r.until("it was seen to back off", func() bool {
		return strings.Contains(sh.run("autopilot", "status", "--target", r.API), "backing off after")
	})

	city := r.data.HeadTable("node:City").UUID()
	stalled := r.faults.stallBefore(func(call storagetest.Call) bool { return writesFragment(call) && strings.Contains(call.Key, city) })
	fragment()
	stalled.await()
	r.kill()
	stalled.release()
	r.serve("GRAPHKEEP_METRICS_ACTOR=stranger")
	r.until("the work was done after the crash", func() bool { return files("node:City") < 5 && files("edge:Knows") < 5 })
	require.Len(t, r.pastRuns(contract.HistoryQuery{State: contract.StateInterrupted}), 1)

	require.NoError(t, r.temporal().TerminateWorkflow(t.Context(), r.autopilotWorkflow(), "", ""))
	require.Zero(t, r.signal(syscall.SIGTERM))
	r.serve("GRAPHKEEP_METRICS_ACTOR=stranger")
	r.awaitPasses(0)

	temporal := r.temporal()
	r.until("its history began anew", func() bool {
		require.NoError(t, temporal.SignalWorkflow(t.Context(), r.autopilotWorkflow(), "", "wake", nil))
		first, err := temporal.GetWorkflowHistory(t.Context(), r.autopilotWorkflow(), "", false, 0).Next()
		require.NoError(t, err)
		earlier := first.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
		require.True(t, earlier == "" || len(r.history(r.autopilotWorkflow(), earlier)) < 1000)
		return earlier != ""
	})
	require.EqualValues(t, 1, r.scrape("stranger")[`graphkeep_autopilot_state{graph="g",state="on"}`])

	deployment := declaring(testSchema, "g")
	deployment.Policy = strings.ReplaceAll(testPolicy, "scheduler", "another")
	r.deploy(deployment)
	require.NoError(t, r.awaitWorkflow(r.autopilotWorkflow()))
	status := r.autopilot()
	require.False(t, status.Enabled)
	require.Contains(t, status.Notice, `does not permit actor "scheduler"`)
	require.EqualValues(t, 1, r.scrape("stranger")[`graphkeep_autopilot_state{graph="g",state="stopped"}`])
}

func TestTheAutopilotSaysWhyEachTableWaits(t *testing.T) {
	t.Parallel()
	l := newLake(t, "idle", "few", "quiet", "off", "old")
	l.addFiles("few", 2)
	l.addFiles("quiet", 5)
	l.deleteRow("quiet")
	l.addFiles("off", 5)
	l.set("off", iceberg.Properties{"graphkeep.enabled": "false", "history.expire.max-snapshot-age-ms": "1"})
	l.addFile("off")
	l.set("old", iceberg.Properties{"history.expire.max-snapshot-age-ms": "1"})
	l.addFiles("old", 5)
	l.addFile("old")
	r := newLakeRig(l, "")

	r.switchOn("operator", "--cleanup", "--window", closedWindow())
	status := r.awaitPasses(1)
	require.Contains(t, status.Notice, "outside its window")
	require.Equal(t, map[string]string{l.key("old"): "expire 1 snapshot"}, reasonsOf(status.Next))
	require.Empty(t, r.record().Entries())

	r.switchOn("operator", "--daily-bytes", "1")
	r.until("the budget was seen to be too small", func() bool {
		return strings.Contains(reasonsOf(r.autopilot().Waiting)[l.key("old")], "above the ceiling of 1")
	})
	require.Len(t, l.load("old").Metadata().Snapshots(), 2, "it was turned on without cleanup")

	shell{t: t}.as("scheduler").run("autopilot", "off", "--target", r.API)
	r.switchOn("operator", "--cleanup")
	r.until("the table was optimized and cleaned", func() bool {
		return l.total("old", "total-data-files") == 1 && len(r.pastRuns(contract.HistoryQuery{Kind: contract.KindCleanup})) > 0
	})
	l.create("new")
	l.addFiles("new", 5)
	r.until("the new table was found", func() bool { return l.total("new", "total-data-files") == 1 })
	status = r.awaitPasses(1)
	waiting := reasonsOf(status.Waiting)
	require.Equal(t, "too little to gain yet", waiting[l.key("few")])
	require.Contains(t, waiting[l.key("quiet")], "quiet period")
	require.Equal(t, "graphkeep.enabled is false", waiting[l.key("off")])
	require.EqualValues(t, 6, int(status.IdleTables)+len(waiting))
	require.Positive(t, status.BytesToday)
	require.Len(t, l.load("off").Metadata().Snapshots(), 2)
	l.requireWhole()

	savings, err := r.graph("operator").Savings(t.Context(), contract.SavingsQuery{Period: contract.PastHour})
	require.NoError(t, err)
	var saved, reclaimed uint64
	for _, step := range savings.Steps {
		saved, reclaimed = saved+step.FilesSaved, reclaimed+step.BytesReclaimed
	}
	require.EqualValues(t, 5+4, saved)
	require.Positive(t, reclaimed)
}

func TestTheAutopilotCleansAGraphOnceAndKeepsToThePolicy(t *testing.T) {
	t.Parallel()
	r, deployment := newRig(t, ""), declaring(testSchema, "g")
	deployment.Policy += `
forbid (principal == Actor::"scheduler", action, resource) when { context.table == "node:Person" };
permit (principal == Actor::"stranger", action, resource is Graph) when { context.table == "node:City" };`
	r.deploy(deployment)
	for range 4 {
		r.fragment()
	}
	for _, c := range []struct {
		actor, body, want string
	}{
		{"scheduler", `{"enabled":true,"cleanup":true}`, `"reclaim"`},
		{"writer", `{"enabled":false}`, `"maintain"`},
		{"stranger", `{"enabled":false}`, "as a whole"},
		{"operator", `{"enabled":true,"every_seconds":0}`, "every_seconds must be"},
		{"operator", `{"enabled":true,"window":"night"}`, "window must be"},
		{"operator", `{}`, "enabled"},
	} {
		answer := r.send(c.actor, http.MethodPut, "/graphs/g/autopilot", c.body)
		require.Contains(t, parse[contract.Error](t, answer.body).Message, c.want)
	}
	require.False(t, r.autopilot().Enabled)

	r.switchOn("scheduler")
	status := r.awaitPasses(1)
	require.Equal(t, map[string]string{"node:Person": `the policy does not let actor "scheduler" run it`}, reasonsOf(status.Waiting))
	require.EqualValues(t, 6, r.data.Reopen().Status()["node:Person"].Fragments)
	for _, path := range []string{"/autopilot", "/health", "/health?max_age_seconds=9", "/health/node.City", "/savings"} {
		answer := r.send("stranger", http.MethodGet, "/graphs/g"+path, "")
		require.Equal(t, http.StatusOK, answer.status, answer.body)
		require.NotRegexp(t, `Person|Knows|"(idle_)?tables":[2-9]|"operations":[1-9]`, answer.body, path)
	}
	for _, path := range []string{"/health/node:Person", "/health?tables=node:*"} {
		require.Equal(t, http.StatusForbidden, r.send("stranger", http.MethodGet, "/graphs/g"+path, "").status, path)
	}
	session := parse[contract.Session](t, r.send("stranger", http.MethodGet, "/session", "").body)
	require.Equal(t, []contract.GraphGrants{{GraphID: "g", Actions: []string{"read", "maintain", "reclaim"}, WholeActions: []string{}}}, session.Graphs)
	require.Equal(t, r.UI+"/namespaces/default/workflows", session.WorkflowsURL)

	r.switchOn("operator", "--cleanup")
	r.awaitPasses(3)
	cleanups := r.pastRuns(contract.HistoryQuery{Kind: contract.KindCleanup})
	require.Len(t, cleanups, 1)
	require.Equal(t, contract.OperationRequest{Kind: contract.KindCleanup, Confirm: new(true)}, cleanups[0].Request)
	require.Equal(t, contract.StateSucceeded, cleanups[0].State, cleanups[0].Reason)
}
