package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/sample"
	"github.com/graphkeep/graphkeep/internal/server"
	"github.com/graphkeep/graphkeep/internal/storage"
)

func (a *app) demo() *cobra.Command {
	command := &cobra.Command{
		Use: "demo", Short: "Generate a fragmented graph, serve it, and optimize it over HTTP", Args: cobra.NoArgs,
		Example: "  graphkeep demo --stay",
	}
	stay := command.Flags().Bool("stay", false, "keep serving until Ctrl-C, with a writer, the autopilot and the dashboard")
	token := rand.Text()
	command.PreRun = func(*cobra.Command, []string) {
		a.overrides["OPERATION_ROUTES"], a.overrides["LOG_LEVEL"] = "true", slog.LevelWarn.String()
		a.overrides["SERVER_BEARER_TOKENS_JSON"], a.overrides["SERVER_BEARER_TOKENS_FILE"] = fmt.Sprintf("{%q:%q}", sample.Actor, token), ""
	}
	command.RunE = a.action(func(ctx context.Context, _ []string) (err error) {
		root, err := os.MkdirTemp("", "graphkeep-demo-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
		if _, err := (&target{app: a, location: root}).apply(ctx, sample.Cluster()); err != nil {
			return err
		}
		a.say("Starting a server, with Temporal inside, on %s", root)
		s, err := server.Start(ctx, a.serverOptions(server.Options{
			Root: root, Bind: server.AnyPort, Embedded: embedded.Options{Bind: server.AnyPort, UIBind: server.AnyPort},
		}))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Stop()) }()

		g := client.New(s.URL, token).Graph(sample.Graph)
		if err := a.demonstrate(ctx, g); err != nil || !*stay {
			return err
		}
		if _, err := g.SetAutopilot(ctx, contract.AutopilotRequest{Enabled: true, EverySeconds: new(uint64(15))}); err != nil {
			return err
		}
		writing, stopWriting := context.WithCancel(ctx)
		var writer sync.WaitGroup
		writer.Go(func() { a.keepWriting(writing, g) })
		defer writer.Wait()
		defer stopWriting()

		invitation := a.stdout
		if a.json {
			invitation = a.stderr
		}
		page{invitation}.line("\nA writer now adds small files each second, and the autopilot keeps up with it.\n"+
			"The dashboard is at %s/ui/#token=%s", s.URL, token)
		page{invitation}.line("The Temporal web UI is at %s\nStart another run with:\n\n"+
			`curl -X POST %s/graphs/%s/operations/optimize -H 'Authorization: Bearer %s' -H 'Content-Type: application/json' -d '{"operation_id": "%s"}'`+
			"\n\nCtrl-C stops the server and deletes the graph.", s.UIURL, s.URL, sample.Graph, token, client.NewOperationID())
		return s.ServeUntil(ctx)
	})
	return command
}

// keepWriting fragments the sample graph until ctx ends.
func (a *app) keepWriting(ctx context.Context, g *client.Graph) {
	for round := 0; storage.Sleep(ctx, time.Second) == nil; round++ {
		if err := loadSample(ctx, g, client.LoadOptions{}, sample.Arrivals(round)); err != nil && ctx.Err() == nil {
			a.log.WarnContext(ctx, "the demo's writer could not load", "error", err)
		}
	}
}

func loadSample(ctx context.Context, g *client.Graph, options client.LoadOptions, rows io.Reader) error {
	_, err := g.Load(ctx, options, func(yield func(client.File, error) bool) {
		yield(client.File{Name: "sample", Reader: rows}, nil)
	})
	return err
}

// demoState is the sample graph before or after its optimize.
type demoState struct {
	Rows      uint64 `json:"rows"`
	Fragments uint64 `json:"fragments"`
	ScanMS    int64  `json:"scan_ms"`
}

func (a *app) demonstrate(ctx context.Context, g *client.Graph) (err error) {
	a.say("Loading a sample graph in small commits")
	if err := loadSample(ctx, g, client.LoadOptions{BatchRows: sample.BatchRows}, sample.Rows()); err != nil {
		return err
	}
	var report struct {
		Before    demoState           `json:"before"`
		After     demoState           `json:"after"`
		Operation *contract.Operation `json:"operation"`
	}
	if report.Before, err = measure(ctx, g); err != nil {
		return err
	}
	id := client.NewOperationID()
	a.say("POST /graphs/%s/operations/optimize with the id %s", sample.Graph, id)
	answer, err := g.Optimize(ctx, contract.OptimizeRequest{OperationID: id}, client.WaitOptions{})
	if err == nil {
		report.Operation, err = answer.Operation, verdict(answer.Operation)
	}
	if err == nil {
		report.After, err = measure(ctx, g)
	}
	if err != nil {
		return err
	}
	return a.print(report, func(p page) {
		p.line("")
		p.outcome(report.Operation.Outcome)
		p.publication(report.Operation.Outcome, report.Operation.PublishedCommit, report.Operation.Timings)
		p.line("\n\tROWS\tFRAGMENTS\tFULL SCAN")
		p.line("before\t%d\t%d\t%d ms", report.Before.Rows, report.Before.Fragments, report.Before.ScanMS)
		p.line("after\t%d\t%d\t%d ms", report.After.Rows, report.After.Fragments, report.After.ScanMS)
	})
}

func measure(ctx context.Context, g *client.Graph) (state demoState, err error) {
	status, err := g.Status(ctx)
	if err != nil {
		return state, err
	}
	for _, table := range status.Tables {
		state.Rows, state.Fragments = state.Rows+table.Rows, state.Fragments+table.Fragments
	}
	started := time.Now()
	err = g.Export(ctx, contract.ExportRequest{}, io.Discard)
	state.ScanMS = time.Since(started).Milliseconds()
	return state, err
}
