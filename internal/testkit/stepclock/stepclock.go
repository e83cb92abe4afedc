// Package stepclock sets back the wall clock that one process sees, as an operator or a time service would the
// machine's. It works on Linux on amd64, and is only ever linked into a program built for tests.
package stepclock

import (
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

const (
	// Variable makes a process that has it listen for Signal.
	Variable = "GRAPHKEEP_TEST_STEP_CLOCK"
	// Signal sets the clock back by Seconds.
	Signal  = syscall.SIGUSR1
	Seconds = 45
)

// behind is what the assembly takes off the wall clock, in seconds.
var behind atomic.Int64

// Listen does nothing without Variable.
func Listen() {
	if os.Getenv(Variable) == "" {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, Signal)
	install()
	go func() {
		for range signals {
			behind.Add(Seconds)
			slog.Warn("the clock was set back")
		}
	}()
}
