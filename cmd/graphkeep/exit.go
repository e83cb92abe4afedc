package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/server"
)

// The exit codes.
const (
	exitFailed    = 1
	exitUndecided = 2
	exitPartial   = 3
	exitMismatch  = 4
	exitUsage     = 64
	exitBusy      = 75
)

// usageError is a command line that cannot be carried out as written.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// partialError is the end of a run under --strict that succeeded, but not for every table.
type partialError struct{ error }

// doubtError is the end of a direct run whose last commit may or may not have landed.
type doubtError struct{ error }

// checkWhole is what --strict asks of a run that succeeded.
func checkWhole(outcome contract.Outcome, stoppedShort bool) error {
	failed := record.CountTables(outcome, contract.TableFailed)
	switch {
	case failed > 0:
		// The names make this line enough by itself, as in cron's mail.
		return partialError{fmt.Errorf("%s failed: %s", plural.Count(failed, "table"), failedTables(outcome, failed))}
	case stoppedShort:
		return partialError{errors.New("the run stopped short")}
	}
	return nil
}

func failedTables(outcome contract.Outcome, count uint64) string {
	var keys []string
	for _, table := range outcome.Tables {
		if table.Outcome == contract.TableFailed {
			keys = append(keys, table.TypeKey)
		}
	}
	if len(keys) == 0 {
		return record.UnlistedTables
	}
	return someTables(keys, count)
}

func exitCode(err error) int {
	if _, ok := errors.AsType[usageError](err); ok || errors.Is(err, server.ErrStateDirNotLocal) {
		return exitUsage
	}
	if errors.As(err, new(*client.UndecidedError)) || errors.As(err, new(doubtError)) {
		return exitUndecided
	}
	if errors.As(err, new(partialError)) {
		return exitPartial
	}
	switch refusal, ok := errors.AsType[*contract.Error](err); {
	case ok && strings.HasPrefix(refusal.Message, contract.PrefixRequestMismatch):
		return exitMismatch
	case ok && refusal.Code == contract.CodeTooManyRequests:
		return exitBusy
	}
	return exitFailed
}

// exit reports how a command ended, and returns its exit code.
func (a *app) exit(command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if !a.started {
		err = usageError{err}
	}
	// Whoever runs the command may see all of an error, causes included.
	public := fault.Public(err)
	public.Message = err.Error()
	a.say("graphkeep: %s", public.Message)
	if public.CorrelationID != "" {
		a.say("The server's log has more under the correlation id %s.", public.CorrelationID)
	}
	code := exitCode(err)
	if code == exitUsage {
		a.say("See `%s --help`.", command.CommandPath())
	} else if a.json && !a.printed {
		_ = a.print(public, nil) // the error is on stderr already
	}
	return code
}
