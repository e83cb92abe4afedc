package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

const (
	actor = "bench"
	// pollInterval is the pause between lookups of a run, and so bounds the error of its time.
	pollInterval = 10 * time.Millisecond
)

// server is `graphkeep serve` with default settings.
type server struct {
	*client.Client
	process *exec.Cmd
}

func (b *bench) serve(ctx context.Context, root string) (*server, error) {
	const anyPort = "127.0.0.1:0"
	token := rand.Text()
	process := exec.CommandContext(ctx, b.binary, "serve", "--root", root, "--bind", anyPort, "--temporal-bind", anyPort, "--ui-bind", anyPort)
	process.Env = []string{"GRAPHKEEP_OPERATION_ROUTES=true", "GRAPHKEEP_LOG_FORMAT=json", fmt.Sprintf("GRAPHKEEP_SERVER_BEARER_TOKENS_JSON={%q:%q}", actor, token)}
	output, err := process.StderrPipe()
	if err = cmp.Or(err, process.Start()); err != nil {
		return nil, err
	}
	var seen strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); seen.WriteString(lines.Text() + "\n") {
		var entry struct {
			API string `json:"api"`
		}
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.API != "" {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return &server{client.New(entry.API, token), process}, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("the server did not start:\n%s", &seen), process.Wait())
}

// stop returns the server's peak resident memory in MiB.
func (s *server) stop() (int64, error) {
	defer func() { _, _ = s.process.Process.Kill(), s.process.Wait() }()
	// The peak that wait reports would start from this process's own, which the server inherits until exec.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if err == nil {
		_, err = fmt.Sscan(peak, &kibibytes)
	}
	return kibibytes >> 10, err
}

// timedRun is one optimize, from its POST to the lookup that found it terminal.
type timedRun struct {
	elapsed   time.Duration
	lookups   []time.Duration
	operation *contract.Operation
}

func (s *server) optimize(ctx context.Context, name string) (run timedRun, err error) {
	g, id, started := s.Graph(name), client.NewOperationID(), time.Now()
	answer, err := g.SubmitOptimize(ctx, contract.OptimizeRequest{OperationID: id})
	for err == nil && answer.InProgress {
		time.Sleep(pollInterval)
		asked := time.Now()
		answer, err = g.Lookup(ctx, id)
		run.lookups = append(run.lookups, time.Since(asked))
	}
	if run.elapsed, run.operation = time.Since(started), answer.Operation; err != nil {
		return run, err
	}
	if run.operation.State != contract.StateSucceeded {
		return run, fmt.Errorf("the run ended %s: %s", run.operation.State, run.operation.Reason)
	}
	return run, nil
}

// pass is a fresh server's run on a shape, and the next one, which has nothing to do.
type pass struct {
	busy, idle timedRun
	peakMiB    int64
}

// pass restores root from its pristine copy, and optimizes it on a server that
// has run before, but has never read the measured graph.
func (b *bench) pass(ctx context.Context, pristine, root string) (p pass, err error) {
	if err := linkTree(pristine, root); err != nil {
		return p, err
	}
	s, err := b.serve(ctx, root)
	if err != nil {
		return p, err
	}
	for range 3 {
		if err == nil {
			_, err = s.optimize(ctx, warmUp)
		}
	}
	if syscall.Sync(); err == nil {
		p.busy, err = s.optimize(ctx, measured)
	}
	if err == nil {
		p.idle, err = s.optimize(ctx, measured)
	}
	if err == nil && (p.busy.operation.PublishedCommit == "" || p.idle.operation.PublishedCommit != "") {
		err = errors.New("the first run must do all the work, and the second none")
	}
	peak, stopErr := s.stop()
	p.peakMiB = peak
	return p, cmp.Or(err, stopErr)
}
