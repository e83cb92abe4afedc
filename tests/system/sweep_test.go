package system

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

var sweepFull = flag.Bool("sweep-full", false, "sweep every table's writes, and let another worker resume after each death")

// mishap is what befalls one write.
type mishap struct {
	// lands says whether the write is made, and err is what its caller sees.
	lands bool
	err   error
	// dies kills the process. Its workflow is then terminated, as an embedded Temporal's is, unless it resumes.
	dies, resumes bool
	// lasts makes every later write fail with err, until the run has given up.
	lasts bool
}

var uniquePart = regexp.MustCompile(`[0-9a-f]{64}|[0-9A-Z]{26}|[0-9a-f-]{32,36}|[0-9]+`)

// writeLog names each write by its shape and by how many of that shape came
// before, which is the same in every run whatever the names of the files.
type writeLog struct {
	mu    sync.Mutex
	seen  map[string]int
	names []string
}

func (l *writeLog) name(call storagetest.Call) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	shape := string(call.Verb)
	if call.Verb != storagetest.Sync {
		shape += " " + strings.TrimPrefix(uniquePart.ReplaceAllString(call.Key, "*"), "graphs/*/")
	}
	l.seen[shape]++
	l.names = append(l.names, fmt.Sprintf("%s #%d", shape, l.seen[shape]))
	return l.names[len(l.names)-1]
}

// sweptRun is one optimize in which m befalls the named write. It returns the writes that it saw.
func sweptRun(r *rig, write string, m mishap) []string {
	r.fragment()
	log, struck, victim := &writeLog{seen: map[string]int{}}, make(chan struct{}), r.process
	hit := func() bool {
		select {
		case <-struck:
			return true
		default:
			return false
		}
	}
	r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		switch {
		case !call.Mutates():
			return do()
		case m.lasts && hit() && !writesRecord(call):
			return m.err
		case log.name(call) != write:
			return do()
		}
		defer close(struck)
		if m.lands {
			_ = do() // its answer is what gets lost
		}
		if m.dies {
			victim.signal(syscall.SIGKILL)
		}
		return m.err
	})

	request := contract.OptimizeRequest{OperationID: client.NewOperationID()}
	if !*sweepFull {
		// An edge table has every sort of file that a node table has.
		request.Tables = []string{"edge:Knows"}
	}
	id := request.OperationID
	_, submitErr := r.graph("scheduler").SubmitOptimize(r.t.Context(), request)
	if write != "" {
		(&stall{t: r.t, reached: struck}).await()
	}
	if m.dies {
		if !m.resumes {
			err := r.temporal().TerminateWorkflow(r.t.Context(), id, "", "")
			require.True(r.t, err == nil || errors.As(err, new(*serviceerror.NotFound)), err)
		}
		r.serve()
	}
	_ = r.awaitWorkflow(id) // the record has the verdict
	r.faults.intercept(nil)

	operation := r.requireTruth(id)
	refusal, refused := errors.AsType[*contract.Error](submitErr)
	switch {
	case refused && refusal.Disposition.Effects == contract.EffectsNone:
		require.Nil(r.t, operation, "the refusal said that nothing was accepted")
	case submitErr == nil:
		require.NotNil(r.t, operation, "an accepted operation was forgotten")
		if !m.lasts && m.dies == m.resumes {
			require.Equal(r.t, contract.StateSucceeded, operation.State, "one fault must not end a run that can go on: %s", operation.Reason)
		}
	}
	if operation != nil {
		repeated, err := r.graph("scheduler").SubmitOptimize(r.t.Context(), request)
		require.NoError(r.t, err)
		require.Equal(r.t, operation, repeated.Operation)
	}
	require.Nil(r.t, r.record().Active)
	return log.names
}

// Each case's run also shows that the case before it left a cluster that admits one.
func TestEveryWriteOfARunMayFailOrBeItsLast(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	writes := sweptRun(newRig(t, temporal), "", mishap{})
	t.Logf("a run makes %d writes:\n%s", len(writes), strings.Join(writes, "\n"))
	swaps := slices.DeleteFunc(slices.Clone(writes), func(write string) bool { return !strings.HasPrefix(write, "put") })
	require.Subset(t, swaps, []string{"put operations.json #4", "put refs/main.json #2"})

	sweeps := map[string]func(*testing.T){}
	sweep := func(name string, m mishap, writes ...string) {
		sweeps[name] = func(t *testing.T) {
			r := newRig(t, temporal)
			for _, write := range writes {
				t.Log(write)
				sweptRun(r, write, m)
			}
			require.Equal(t, http.StatusAccepted, r.post(client.NewOperationID()).status)
		}
	}
	sweep("fails before", mishap{err: syscall.EIO}, writes...)
	sweep("answer lost", mishap{lands: true, err: errAnswerLost}, writes...)
	sweep("request lost", mishap{err: errAnswerLost}, swaps...)
	sweep("dies after", mishap{lands: true, dies: true}, writes...)
	// Dying before any other write leaves what dying after the one before it does.
	sweep("dies before", mishap{dies: true}, swaps...)
	// These wait for retries or time-outs, so each has a cluster of its own.
	if *sweepFull {
		swaps = writes
	}
	for _, write := range swaps {
		sweep("resumes after "+write, mishap{lands: true, dies: true, resumes: true}, write)
		if strings.Contains(write, "main") {
			sweep("storage goes with "+write, mishap{lands: true, err: errAnswerLost, lasts: true}, write)
		}
	}
	together(t, sweeps)
}
