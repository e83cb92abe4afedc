// Command graphkeep keeps Apache Iceberg tables fast.
package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// app is what every command shares.
type app struct {
	stdout, stderr io.Writer
	json           bool
	settingsFile   string
	// overrides holds the settings that flags gave, by name.
	overrides map[string]string

	// started is false until the command line has been accepted.
	started  bool
	printed  bool
	settings *config.Settings
	log      *slog.Logger
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly end; a second ends the process at once.
	context.AfterFunc(ctx, stop)
	a := &app{stdout: os.Stdout, stderr: os.Stderr, overrides: map[string]string{}}
	command, err := a.root().ExecuteContextC(ctx)
	os.Exit(a.exit(command, err))
}

func (a *app) root() *cobra.Command {
	root := group("graphkeep", "Keep Apache Iceberg tables fast",
		a.demo(), a.serve(), a.worker(), a.ready(), a.cluster(), a.init(),
		a.register(), a.load(), a.delete(), a.export(), a.get(), a.neighbors(), a.status(), a.health(), a.verify(),
		a.logCommand(), a.rollback(), a.schema(),
		a.optimize(), a.rewrite(), a.cleanup(), a.operations(), a.history(), a.schedule(), a.autopilot(),
		a.call(), a.coordination(), a.contract(), a.version())
	root.Version = buildVersion().String()
	root.SetVersionTemplate("{{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON value on stdout")
	root.PersistentFlags().StringVar(&a.settingsFile, "settings", "", "a YAML `file` of settings, which variables override")
	return root
}

// group is a command that only holds others. Its example is that of the first.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.Example = commands[0].Example
	command.AddCommand(commands...)
	return command
}

// action makes a command's body, which runs with the settings and the log in place.
func (a *app) action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) (err error) {
		a.started = true
		if a.settings, err = config.Load(a.settingsFile, a.overrides); err != nil {
			return err
		}
		options := &slog.HandlerOptions{Level: a.settings.LogLevel}
		if a.settings.LogFormat == "json" {
			a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
		} else {
			a.log = slog.New(slog.NewTextHandler(a.stderr, options))
		}
		slog.SetDefault(a.log)
		budget.Set(a.settings.MemoryBytes())
		budget.LimitRuntime()
		return body(storage.WithAddressing(command.Context(), a.settings.S3Addressing), args)
	}
}
