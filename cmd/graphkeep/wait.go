package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
)

// waitFlagNames are the flags that only a server can honour.
var waitFlagNames = []string{"no-wait", "operation", "operation-id", "timeout"}

// firstAnswerTime is the least time that the server gets for its first answer:
// --timeout bounds the wait, and a short one must not keep the operation from being sent.
const firstAnswerTime = 5 * time.Second

// waiter is the flags and the steps that every served operation shares.
type waiter struct {
	*target
	noWait      bool
	observe, id string
	timeout     duration
}

func (t *target) waitFlags(command *cobra.Command) *waiter {
	w := &waiter{target: t}
	command.Flags().BoolVar(&w.noWait, "no-wait", false, "return once the server has accepted the operation")
	command.Flags().StringVar(&w.observe, "operation", "", "observe the operation with this `id` instead of submitting one")
	command.Flags().StringVar(&w.id, "operation-id", "", "submit under this `ULID` instead of a new one")
	command.Flags().Var(&w.timeout, "timeout", "stop waiting after this long; the operation goes on")
	command.Flags().BoolVar(&t.strict, "strict", false, "exit 3 if a table failed, or the run stopped short (--catalog implies it)")
	command.MarkFlagsMutuallyExclusive("operation", "operation-id")
	return w
}

// submit sends an operation under an id, and waits as told.
type submit func(ctx context.Context, g *client.Graph, id string, options client.WaitOptions) (contract.OperationEnvelope, error)

// run submits or observes an operation, prints it, and fails unless it succeeded or need not be waited for.
func (w *waiter) run(ctx context.Context, send submit) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	answered := func() {}
	if timeout := w.timeout.value; timeout != nil {
		deadline := time.Now().Add(*timeout)
		timer := time.AfterFunc(max(*timeout, firstAnswerTime), func() { cancel(errors.New("the wait timed out")) })
		defer timer.Stop()
		answered = func() { timer.Reset(time.Until(deadline)) }
	}
	g, err := w.remote(ctx)
	if err != nil && w.observe != "" {
		return &client.UndecidedError{OperationID: w.observe, Cause: err}
	} else if err != nil {
		return err
	}

	bar := w.progressBar()
	options := client.WaitOptions{NoWait: w.noWait, OnUpdate: func(operation *contract.Operation) {
		answered()
		bar.show(string(operation.State), operation.Progress)
	}}
	var answer contract.OperationEnvelope
	id := cmp.Or(w.observe, w.id, client.NewOperationID())
	w.say("operation id: %s", id)
	if w.observe != "" {
		answer, err = g.Wait(ctx, id, options)
	} else {
		answer, err = send(ctx, g, id, options)
	}
	bar.clear()

	if answer.Lookup != "" {
		err = errors.Join(err, w.printEnvelope(answer))
	}
	if _, undecided := errors.AsType[*client.UndecidedError](err); undecided {
		return fmt.Errorf("%w\nObserve it: graphkeep operations show --target %s --graph %s %s\nCancel it:  graphkeep operations cancel --target %[2]s --graph %[3]s %[4]s",
			err, w.where(), w.graph, id)
	} else if err != nil {
		return err
	}
	operation := answer.Operation
	if operation.State == contract.StateSucceeded && w.strict {
		return checkWhole(operation.Outcome, strings.HasPrefix(operation.Reason, record.StoppedShort))
	}
	return verdict(operation)
}

// verdict is nil for an operation that has succeeded or is still going.
func verdict(operation *contract.Operation) error {
	switch state := operation.State; {
	case state == contract.StateUnsettled && operation.Reason == record.ReasonUnknowable:
		return &client.UndecidedError{OperationID: operation.OperationID, Cause: errors.New("a table went while its commit was in doubt")}
	case state == contract.StateUnsettled:
		return &client.UndecidedError{OperationID: operation.OperationID, Cause: errors.New("its graph was deleted while its publication was in doubt")}
	case state.Terminal() && state != contract.StateSucceeded:
		return fmt.Errorf("operation %s ended %s: %s", operation.OperationID, state, operation.Reason)
	}
	return nil
}

// progressBar shows a run's progress if stderr is a terminal.
type progressBar struct{ bar *progressbar.ProgressBar }

func (a *app) progressBar() progressBar {
	file, ok := a.stderr.(*os.File)
	return progressBar{progressbar.NewOptions(1,
		progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetVisibility(ok && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false), progressbar.OptionClearOnFinish())}
}

// show counts what says the most: a cleanup's files, the tasks of a table that has several, or else tables.
func (p progressBar) show(state string, progress *contract.Progress) {
	if progress == nil {
		p.bar.Describe(state)
		return
	}
	done, total, unit := progress.TablesDone, progress.TablesTotal, "tables"
	if progress.FilesTotal > 0 {
		done, total, unit = progress.FilesDone, progress.FilesTotal, "files"
	} else if progress.TasksTotal > 1 {
		done, total, unit = progress.TasksDone, progress.TasksTotal, "tasks"
	}
	if progress.Table != "" {
		state += fmt.Sprintf(" %s (table %d of %d)", cell(progress.Table), progress.TablesDone+1, progress.TablesTotal)
	}
	if progress.BytesTotal > 0 {
		state += fmt.Sprintf(", %s of %s", humanize.IBytes(progress.BytesDone), humanize.IBytes(progress.BytesTotal))
	}
	if total > 0 {
		p.bar.ChangeMax64(int64(total))
		// A bar that is full has finished for good.
		_ = p.bar.Set64(int64(min(done, total-1)))
	}
	p.bar.Describe(state + ", " + unit + ":")
}

func (p progressBar) clear() { _ = p.bar.Finish() }
