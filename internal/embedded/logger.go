//go:build !slim

package embedded

import (
	"context"
	"log/slog"
	"os"

	"go.temporal.io/server/common/log/tag"
)

// logger passes the Temporal server's log on. The server reports routine
// events, such as a long poll that was cut short, as errors, so all but its
// fatal messages are for debugging.
type logger struct{ log *slog.Logger }

func (l logger) write(level slog.Level, message string, tags []tag.Tag) {
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{slog.String("component", "temporal")}
	for _, t := range tags {
		attrs = append(attrs, slog.Any(t.Key(), t.Value()))
	}
	l.log.LogAttrs(context.Background(), level, message, attrs...)
}

func (l logger) Debug(string, ...tag.Tag)               {}
func (l logger) Info(string, ...tag.Tag)                {}
func (l logger) Warn(message string, tags ...tag.Tag)   { l.write(slog.LevelDebug, message, tags) }
func (l logger) Error(message string, tags ...tag.Tag)  { l.write(slog.LevelDebug, message, tags) }
func (l logger) DPanic(message string, tags ...tag.Tag) { l.write(slog.LevelError, message, tags) }

func (l logger) Panic(message string, tags ...tag.Tag) {
	l.write(slog.LevelError, message, tags)
	panic(message)
}

func (l logger) Fatal(message string, tags ...tag.Tag) {
	l.write(slog.LevelError, message, tags)
	os.Exit(1)
}
