package system

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

const everySecond = `{"name":"often","every_seconds":1,"request":{"kind":"optimize"}}`

func (r *rig) createSchedule(actor, body string) answered {
	return r.send(actor, http.MethodPost, "/graphs/g/schedules", body)
}

func (r *rig) schedules(actor string) []contract.Schedule {
	r.t.Helper()
	list, err := r.graph(actor).Schedules(r.t.Context())
	require.NoError(r.t, err)
	return list.Schedules
}

// awaitFiring returns a firing of the graph's one schedule.
func (r *rig) awaitFiring(what string, wanted func(contract.Firing) bool) (firing contract.Firing) {
	r.t.Helper()
	r.until("a firing was "+what, func() bool {
		firings := r.schedules("operator")[0].Firings
		i := slices.IndexFunc(firings, wanted)
		if i >= 0 {
			firing = firings[i]
		}
		return i >= 0
	})
	return firing
}

// awaitSubmitted returns the id of a firing that is not among those known.
func (r *rig) awaitSubmitted(known ...string) string {
	r.t.Helper()
	return r.awaitFiring("submitted", func(f contract.Firing) bool {
		return f.Outcome == contract.FiringSubmitted && !slices.Contains(known, f.OperationID)
	}).OperationID
}

func (r *rig) awaitSkipped(code contract.ErrorCode) contract.Firing {
	r.t.Helper()
	firing := r.awaitFiring("skipped", func(f contract.Firing) bool { return f.Code == code })
	require.Equal(r.t, contract.FiringSkipped, firing.Outcome)
	require.Empty(r.t, firing.OperationID)
	return firing
}

// The schedule is due every second, so a run that is held makes the next firings find the slot busy.
func TestAScheduleFiresTwiceAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	r, sh := newRig(t, "", "GRAPHKEEP_METRICS_ACTOR=stranger"), shell{t: t}.as("scheduler")
	stalled := r.faults.stallBefore(writesFragment)
	created := runJSON[contract.Schedule](sh, "schedule", "create", "optimize", "--target", r.API, "--every", "1s", "--max-gate-hold", "5m")
	require.Equal(t, "optimize", created.Definition.Name)

	stalled.await()
	first := r.record().Active.OperationID
	require.Contains(t, r.awaitSkipped(contract.CodeTooManyRequests).Reason, first)
	require.Contains(t, r.awaitLine("schedule firing refused"), `"schedule":"optimize"`)
	require.Positive(t, r.scrape("stranger")[`graphkeep_schedule_firings_total{code="too_many_requests",kind="optimize",outcome="skipped"}`])
	require.Contains(t, sh.run("schedule", "list", "--target", r.API), "operation "+first+" is active")
	stalled.release()
	second := r.awaitSubmitted(first)
	for _, id := range []string{first, second} {
		operation := r.requireEnd(id, contract.StateSucceeded, "")
		require.Equal(t, "scheduler", operation.Principal)
		require.Equal(t, created.Definition.Request, operation.Request)
		require.Equal(t, id == first, operation.PublishedCommit != "")
	}

	require.Zero(t, r.signal(syscall.SIGTERM))
	var known []string
	for _, entry := range r.record().Entries() {
		known = append(known, entry.OperationID)
	}
	r.fragment()
	r.serve()
	r.requireEnd(r.awaitSubmitted(known...), contract.StateSucceeded, "")
	require.EqualValues(t, 1, r.data.Reopen().Status()["node:City"].Fragments)

	deployment := declaring(testSchema, "g")
	deployment.Policy = strings.ReplaceAll(testPolicy, "scheduler", "another")
	r.deploy(deployment)
	require.Contains(t, r.awaitSkipped(contract.CodeForbidden).Reason, `actor "scheduler"`)

	handle := r.temporal().ScheduleClient().GetHandle(t.Context(), "graphkeep-"+r.record().Terminal[0].SchemaIdentityDomain+"-optimize")
	_, err := handle.Describe(t.Context())
	require.NoError(t, err)
	r.deploy(declaring(testSchema, "h"))
	r.awaitLine("its schedule ends with it")
	r.until("the schedule was deleted", func() bool { _, err := handle.Describe(t.Context()); return err != nil })
}

func TestSchedulesAreCheckedAndKeptByKind(t *testing.T) {
	t.Parallel()
	r, sh := newRig(t, ""), shell{t: t}
	yearly := func(name, request string) string {
		return fmt.Sprintf(`{"name":%q,"cron":"CRON_TZ=UTC 0 0 29 2 *","request":{%s}}`, name, request)
	}
	cron := func(expression string) string {
		return fmt.Sprintf(`{"name":"a","cron":%q,"request":{"kind":"optimize"}}`, expression)
	}
	const optimize, cleanup = `"kind":"optimize"`, `"kind":"cleanup","keep":3,"confirm":true`
	for body, want := range map[string]string{
		cron("61 * * * *"):                                 "cron is not valid",
		cron("* * * * * * *"):                              "cron is not valid",
		cron("@every 1s"):                                  "cron is not valid",
		cron("@sometimes"):                                 "cron is not valid",
		cron("CRON_TZ=Nowhere 0 0 * * *"):                  "cron is not valid",
		cron("0 0 31 2 *"):                                 "no time that will ever come",
		strings.Replace(everySecond, "1", "0", 1):          "every_seconds must be",
		`{"name":"a","request":{"kind":"optimize"}}`:       "exactly one of",
		yearly("../a", optimize):                           "name must be",
		yearly("a", `"kind":"vacuum"`):                     "kind must be",
		yearly("a", optimize+`,"keep":1`):                  "options of cleanup",
		yearly("a", cleanup+`,"max_gate_hold_ms":1`):       "an option of optimize",
		yearly("a", optimize+`,"tables":["node:None"]`):    "does not have",
		yearly("a", optimize+`,"max_gate_hold_ms":300001`): "ceiling",
	} {
		answer := r.createSchedule("operator", body)
		require.Equal(t, http.StatusBadRequest, answer.status, "%s: %s", body, answer.body)
		require.Contains(t, answer.body, want, body)
	}
	require.Equal(t, exitUsage, sh.try("schedule", "create", "optimize", "--target", r.API, "--graph", "g", "--every", "500ms").code)
	require.Equal(t, http.StatusForbidden, r.createSchedule("scheduler", yearly("a", cleanup)).status)
	require.Empty(t, r.schedules("operator"))

	for range 2 {
		require.Equal(t, http.StatusOK, r.createSchedule("janitor", yearly("a", cleanup)).status)
	}
	require.Equal(t, http.StatusConflict, r.createSchedule("operator", yearly("a", cleanup)).status, "another actor")
	require.Equal(t, http.StatusConflict, r.createSchedule("janitor", yearly("a", `"kind":"cleanup"`)).status, "another request")
	require.Empty(t, r.schedules("scheduler"))
	require.Equal(t, http.StatusNotFound, r.send("scheduler", http.MethodDelete, "/graphs/g/schedules/a", "").status)
	require.Len(t, r.schedules("janitor"), 1)

	const limit = 16
	for i := 1; i < limit; i++ {
		answer := r.createSchedule("scheduler", yearly(fmt.Sprint("s", i), optimize))
		require.Equal(t, http.StatusOK, answer.status, answer.body)
	}
	require.Contains(t, r.createSchedule("scheduler", yearly("more", optimize)).body, "16 schedules, which is the limit")
	sh.as("janitor").run("schedule", "delete", "--target", r.API, "a")
	require.Empty(t, r.schedules("janitor"))
	require.Equal(t, http.StatusOK, r.createSchedule("scheduler", yearly("a", optimize)).status, "the name and the place are free again")
}

func TestFiringsWaitForASeparateWorkerAndGetItsCeilings(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	r := newRig(t, temporal)
	r.kill()
	r.flags = append(r.flags, "--no-worker")
	r.serve()
	create := func(body string) {
		answer := r.createSchedule("operator", body)
		require.Equal(t, http.StatusOK, answer.status, answer.body)
	}
	create(`{"name":"often","every_seconds":1,"request":{"kind":"cleanup","keep":1,"confirm":true}}`)
	r.until("three times were missed", func() bool { return r.schedules("operator")[0].Missed >= 3 })
	waiting := r.schedules("operator")[0].Firings
	require.Len(t, waiting, 1, "missed times do not pile up")
	require.Equal(t, contract.FiringPending, waiting[0].Outcome)
	_, err := r.graph("operator").DeleteSchedule(t.Context(), "often")
	require.NoError(t, err)

	p := start(t, []string{"GRAPHKEEP_LOG_FORMAT=json", "GRAPHKEEP_OPTIMIZE_MAX_SOURCE_FRAGMENTS=1"}, "worker", "--root", r.root, "--temporal", temporal, "--bind", "127.0.0.1:0")
	worker := &served{process: p, API: parse[struct {
		Health string `json:"health"`
	}](t, p.awaitLine(`"msg":"working"`)).Health}
	worker.awaitLine("the schedule was deleted")
	require.Empty(t, r.record().Entries(), "the firing that waited ran nothing")

	create(everySecond)
	operation := r.requireEnd(r.awaitSubmitted(), contract.StateSucceeded, "")
	require.Equal(t, contract.DeferResourceLimit, operation.Outcome.Tables[0].Reason)
	series := worker.scrape("nobody")
	require.Positive(t, series[`graphkeep_schedule_firings_total{code="",kind="optimize",outcome="submitted"}`])
	for name := range series {
		require.NotContains(t, name, "graph=")
	}
}
