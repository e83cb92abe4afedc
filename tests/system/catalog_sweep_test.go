package system

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// catalogMishap is what befalls one request to the catalog, and what follows from it.
type catalogMishap struct {
	name string
	// ofCommits says that it can befall only a commit.
	ofCommits bool
	// dies kills the process. Its workflow is then terminated, unless it resumes.
	dies, resumes bool
	// arrives says that the request reaches the catalog before that death.
	arrives bool
	// refuses says that the request's table fails.
	refuses bool
	strike  strikeFunc
	// sample holds the requests that it befalls by default, as far as a run makes them.
	sample []string
}

type strikeFunc func(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler)

// strike is one run, with a mishap at one of its requests.
type strike struct {
	lake    *lake
	mishap  catalogMishap
	request string
	struck  chan struct{}
	// victim returns the process to kill.
	victim func() *process

	mu    sync.Mutex
	seen  map[string]int
	names []string
	// later, if set, is the passage of the requests that follow.
	later passage
	// arrive delivers a commit that is still on its way when its sender has died.
	arrive func()
}

func (l *lake) strike(m catalogMishap, request string, victim func() *process) *strike {
	s := &strike{lake: l, mishap: m, request: request, victim: victim}
	s.struck, s.seen = make(chan struct{}), map[string]int{}
	l.intercept(s.serve)
	return s
}

// serve names each request by its shape and by how many of that shape came before, which is the same in every run.
func (s *strike) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shape := r.Method + " " + path.Base(r.URL.Path)
	s.seen[shape]++
	name := fmt.Sprintf("%s #%d", shape, s.seen[shape])
	s.names = append(s.names, name)
	switch {
	case name == s.request:
		defer close(s.struck)
		s.mishap.strike(s, w, r, server)
	case s.later != nil:
		s.later(w, r, server)
	default:
		server.ServeHTTP(w, r)
	}
}

func (s *strike) await() {
	if s.request != "" {
		(&stall{t: s.lake.t, reached: s.struck}).await()
	}
}

// end lets the catalog be well again, and returns the requests that it saw.
func (s *strike) end() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lake.intercept(passOn)
	return slices.Sorted(slices.Values(s.names))
}

// table is that of the struck request, or empty.
func (s *strike) table() string {
	if name := strings.Fields(s.request)[1]; slices.Contains(s.lake.names(), name) {
		return name
	}
	return ""
}

func simply(treat passage) strikeFunc {
	return func(_ *strike, w http.ResponseWriter, r *http.Request, server http.Handler) { treat(w, r, server) }
}

func landsAsAConflict(w http.ResponseWriter, r *http.Request, server http.Handler) {
	delayed(r, server)()
	refuseREST(w, r, http.StatusConflict, "CommitFailedException")
}

func awayForAWhile(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
	refusals := 3
	s.later = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if refusals--; refusals == 0 {
			s.later = nil
		}
		overloaded(w, r, server)
	}
	overloaded(w, r, server)
}

func forbiddenFromNowOn(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
	table := r.URL.Path
	s.later = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path == table {
			forbid(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
	forbid(w, r, server)
}

// arrivesLate drops a commit's connection, and delivers the commit just before or just after the next one.
// With outrun, a writer commits before either.
func arrivesLate(first, outrun bool) strikeFunc {
	return func(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
		arrive := delayed(r, server)
		s.later = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method == http.MethodPost && first {
				arrive()
			}
			server.ServeHTTP(w, r)
			if r.Method == http.MethodPost {
				arrive()
			}
		}
		if outrun {
			s.lake.addFile(s.table())
		}
		dropRequest(w, r, server)
	}
}

func aWriterComesFirst(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
	s.lake.addFile(s.table())
	server.ServeHTTP(w, r)
}

func diesBefore(s *strike, _ http.ResponseWriter, _ *http.Request, _ http.Handler) {
	s.victim().signal(syscall.SIGKILL)
}

func diesAfter(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
	delayed(r, server)()
	diesBefore(s, w, r, server)
}

func diesMeanwhile(s *strike, w http.ResponseWriter, r *http.Request, server http.Handler) {
	s.arrive = delayed(r, server)
	diesBefore(s, w, r, server)
}

const commitToA, commitToB = "POST a #1", "POST b #1"

var catalogMishaps = []catalogMishap{
	{name: "the request is dropped", strike: simply(dropRequest)},
	{name: "the answer is dropped", strike: simply(dropResponse), sample: []string{commitToA}},
	{name: "503 for a while", strike: awayForAWhile, sample: []string{commitToB}},
	{name: "403 for the table", refuses: true, strike: forbiddenFromNowOn, sample: []string{commitToA}},
	{name: "409 though it landed", ofCommits: true, strike: simply(landsAsAConflict), sample: []string{commitToB}},
	{name: "a writer comes first", ofCommits: true, strike: aWriterComesFirst},
	{name: "late, before a retry", ofCommits: true, strike: arrivesLate(true, false)},
	{name: "late, after a retry", ofCommits: true, strike: arrivesLate(false, false), sample: []string{commitToA}},
	{name: "late, after a writer", ofCommits: true, strike: arrivesLate(true, true), sample: []string{commitToB}},
	{name: "dies before", dies: true, strike: diesBefore, sample: []string{commitToA}},
	{name: "dies after", dies: true, arrives: true, strike: diesAfter, sample: []string{commitToB}},
	{name: "dies, and it lands later", ofCommits: true, dies: true, strike: diesMeanwhile},
	{name: "resumes before", dies: true, resumes: true, strike: diesBefore},
	{name: "resumes after", dies: true, resumes: true, arrives: true, strike: diesAfter},
}

// targets returns those of a run's requests that the mishap is tried at.
func (m catalogMishap) targets(requests []string) []string {
	return slices.DeleteFunc(slices.Clone(requests), func(request string) bool {
		ofTable := strings.Contains(request, " a #") || strings.Contains(request, " b #")
		return m.ofCommits && !strings.HasPrefix(request, http.MethodPost) || m.refuses && !ofTable ||
			!*sweepFull && !slices.Contains(m.sample, request)
	})
}

// sweptOperation is one served operation in which m befalls a request. It returns the requests that it saw.
func sweptOperation(r *lakeRig, kind contract.OperationKind, m catalogMishap, request string) []string {
	l, submit := r.lake, r.submit
	l.fragment()
	if kind == contract.KindCleanup {
		// This gives the cleanup data files to delete.
		r.awaitLeaving(r.submit())
		submit = func() string { return r.submitCleanup(false) }
	}
	before, victim := snapshotIDsOf(l), r.process
	s := l.strike(m, request, func() *process { return victim })
	id := submit()
	s.await()
	if m.resumes {
		r.serve()
	} else if m.dies {
		r.restart(id)
	}
	operation := r.awaitLeaving(id)
	requests := s.end()

	unsent := m.dies && !m.resumes && strings.HasPrefix(request, http.MethodPost) && !m.arrives
	require.Equal(r.t, unsent, r.record().InDoubt(id), "%+v", operation)
	if unsent {
		require.Equal(r.t, contract.StatePublishing, operation.State)
		if s.arrive != nil {
			s.arrive()
		} else {
			l.addFile(s.table())
		}
		operation = r.lookup(id)
	}
	r.requireTruth(operation)
	if kind == contract.KindCleanup {
		requireExpired(l, before, operation.Outcome)
	}
	if !m.dies || m.resumes {
		require.Equal(r.t, contract.StateSucceeded, operation.State, operation.Reason)
		require.Empty(r.t, operation.Reason)
		s.requireDone(operation.Outcome)
	}
	// Only a process that died leaves files of its own that nothing names.
	r.requireFinishable(kind == contract.KindOptimize && m.dies)
	require.Empty(r.t, r.record().Open())
	return requests
}

// requireDone checks that the mishap cost no table but one that it refused.
func (s *strike) requireDone(outcome contract.Outcome) {
	require.Len(s.lake.t, outcome.Tables, len(s.lake.names()))
	for _, table := range outcome.Tables {
		allowed := []contract.TableState{contract.TableOptimized}
		if s.mishap.refuses && table.TypeKey == s.lake.key(s.table()) {
			allowed = []contract.TableState{contract.TableFailed}
		}
		require.Contains(s.lake.t, allowed, table.Outcome, "%+v", table)
	}
}

func snapshotIDsOf(l *lake) map[string][]int64 {
	ids := map[string][]int64{}
	for _, name := range l.names() {
		for _, snapshot := range l.load(name).Metadata().Snapshots() {
			ids[name] = append(ids[name], snapshot.SnapshotID)
		}
	}
	return ids
}

// requireExpired checks that an outcome counts exactly the snapshots that went.
func requireExpired(l *lake, before map[string][]int64, outcome contract.Outcome) {
	for name, now := range snapshotIDsOf(l) {
		gone := slices.DeleteFunc(slices.Clone(before[name]), func(id int64) bool { return slices.Contains(now, id) })
		counted := cmp.Or(outcomesByKey(outcome.Tables)[l.key(name)].SnapshotsExpired, new(uint64))
		require.Len(l.t, gone, int(*counted), name)
	}
}

func TestEveryCatalogRequestOfAServedRunMayFailOrBeItsLast(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	// More servers at once would starve a small machine.
	running := make(chan struct{}, 6)
	newRig := func(t *testing.T) *lakeRig {
		running <- struct{}{}
		t.Cleanup(func() { <-running })
		r := newLakeRig(newLake(t, "a", "b"), temporal)
		// A server connects at its first use of the catalog.
		_, err := r.graph("operator").Status(t.Context())
		require.NoError(t, err)
		return r
	}
	sweeps := map[string]func(*testing.T){}
	for _, kind := range []contract.OperationKind{contract.KindOptimize, contract.KindCleanup} {
		var requests []string
		t.Run(string(kind)+", undisturbed", func(t *testing.T) {
			requests = sweptOperation(newRig(t), kind, catalogMishap{}, "")
		})
		t.Logf("%s makes %d requests: %q", kind, len(requests), requests)
		require.Subset(t, requests, []string{commitToA, commitToB, "GET b #2", "GET tables #1"})

		// The cases that wait for no time-out follow each other in one cluster, unless they are many.
		cases := map[string][]func(*lakeRig){}
		for _, m := range catalogMishaps {
			for _, request := range m.targets(requests) {
				name := string(kind)
				if m.resumes {
					name += ", " + m.name + " " + request
				} else if *sweepFull {
					name += ", " + m.name
				}
				cases[name] = append(cases[name], func(r *lakeRig) {
					r.t.Logf("case: %s at %s", m.name, request)
					sweptOperation(r, kind, m, request)
				})
			}
		}
		for name, each := range cases {
			sweeps[name] = func(t *testing.T) {
				r := newRig(t)
				for _, run := range each {
					run(r)
				}
			}
		}
	}
	together(t, sweeps)
}

var (
	directOptimize = []string{"optimize", "--catalog", "lake"}
	directCleanup  = []string{"cleanup", "--catalog", "lake", "--older-than", "0s", "--retain-last", "1", "--confirm"}
	youngOrphans   = []string{"--orphans", "--orphans-older-than", "0s", "--allow-young-orphans"}
)

// sweptCommand is sweptOperation for a command that keeps no record.
func sweptCommand(l *lake, command []string, m catalogMishap, request string) []string {
	sh, cleans := shell{t: l.t, env: l.env("lake")}, slices.Equal(command, directCleanup)
	l.fragment()
	if cleans {
		sh.run(directOptimize...)
	}
	before, started := snapshotIDsOf(l), make(chan *process, 1)
	s := l.strike(m, request, func() *process { return <-started })
	p := start(l.t, sh.env, slices.Concat(command, []string{"--json"})...)
	started <- p
	s.await()
	(&stall{t: l.t, reached: p.exited}).await()
	requests, code := s.end(), p.command.ProcessState.ExitCode()
	if s.arrive != nil {
		s.arrive()
	}
	l.requireWhole()

	switch {
	case m.dies:
	case request == "GET config #1":
		require.Equal(l.t, exitFailed, code, "first contact is made once")
		require.Equal(l.t, before, snapshotIDsOf(l))
	default:
		require.Equal(l.t, map[bool]int{true: exitPartial}[m.refuses], code)
		outcome := parse[contract.DirectResult](l.t, resultIn(p.output())).Outcome
		s.requireDone(outcome)
		if cleans {
			requireExpired(l, before, outcome)
		} else {
			requireAdded(l, before, outcome)
		}
	}
	sh.run(directOptimize...)
	if m.dies && !cleans {
		sh.run(slices.Concat(directCleanup, youngOrphans)...)
	} else {
		sh.run(directCleanup...)
	}
	l.requireTidy()
	return requests
}

// resultIn leaves out what a command says on stderr before and after its JSON.
func resultIn(output string) string {
	start := strings.Index("\n"+output, "\n{")
	return output[max(start, 0) : strings.LastIndex(output, "}")+1]
}

// requireAdded checks that an outcome names exactly the snapshots that Graphkeep has added.
func requireAdded(l *lake, before map[string][]int64, outcome contract.Outcome) {
	for _, name := range l.names() {
		var added, named []uint64
		for _, snapshot := range l.load(name).Metadata().Snapshots() {
			ours := snapshot.Summary.Properties["graphkeep.operation"] != ""
			if ours && !slices.Contains(before[name], snapshot.SnapshotID) {
				added = append(added, uint64(snapshot.SnapshotID))
			}
		}
		if id := outcomesByKey(outcome.Tables)[l.key(name)].PublishedSnapshot; id != 0 {
			named = append(named, id)
		}
		require.Equal(l.t, added, named, name)
	}
}

func TestEveryCatalogRequestOfACommandMayFailOrBeItsLast(t *testing.T) {
	t.Parallel()
	sampled := []string{"403 for the table", "dies after"}
	for _, command := range [][]string{directOptimize, directCleanup} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			l := newLake(t, "a", "b")
			requests := sweptCommand(l, command, catalogMishap{}, "")
			for _, m := range catalogMishaps {
				if m.resumes || !*sweepFull && !slices.Contains(sampled, m.name) {
					continue
				}
				for _, request := range m.targets(requests) {
					t.Logf("case: %s at %s", m.name, request)
					sweptCommand(l, command, m, request)
				}
			}
		})
	}
}
