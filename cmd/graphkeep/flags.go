package main

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphkeep/graphkeep/internal/maintenance"
)

// duration is a flag in Go's syntax, with d and w too; a bare number is seconds.
type duration struct{ value *time.Duration }

const tablesHelp = "only these `tables`, in this order: keys, names such as db.orders, or patterns such as db.*"

// durationHelp ends the help of a flag whose unit is easy to mistake.
const durationHelp = ", such as 12h, 7d or 2w; a bare number is seconds"

var (
	bareNumber = regexp.MustCompile(`^[0-9.]+$`)
	longUnit   = regexp.MustCompile(`[0-9.]+[dw]`)
)

func (d *duration) Set(text string) error {
	if bareNumber.MatchString(text) {
		text += "s"
	}
	text = longUnit.ReplaceAllStringFunc(text, func(part string) string {
		count, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		return strconv.FormatFloat(count*map[byte]float64{'d': 24, 'w': 7 * 24}[part[len(part)-1]], 'f', -1, 64) + "h"
	})
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		return errors.New("expected a duration such as 90, 500ms, 1h30m, 7d or 2w")
	}
	d.value = &value
	return nil
}

func (d *duration) String() string {
	if d.value == nil {
		return ""
	}
	return d.value.String()
}

func (*duration) Type() string { return "duration" }

// milliseconds returns nil if the flag was not given.
func (d *duration) milliseconds() *uint64 {
	if d.value == nil {
		return nil
	}
	return new(uint64(d.value.Milliseconds()))
}

// wholeSeconds returns nil if the flag was not given.
func (d *duration) wholeSeconds(flag string) (*uint64, error) {
	switch {
	case d.value == nil:
		return nil, nil
	case *d.value < time.Second || *d.value%time.Second != 0:
		return nil, usage("%s must be a whole number of seconds, and at least one", flag)
	}
	return new(uint64(*d.value / time.Second)), nil
}

func bytesFlag(flags *pflag.FlagSet, name, help string, value **uint64) {
	flags.Func(name, help, func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if err != nil {
			return errors.New("expected a size such as 512MB or 1GiB")
		}
		*value = &bytes
		return nil
	})
}

// runForFlag adds --run-for, whose help ends with note.
func runForFlag(flags *pflag.FlagSet, note string, set func(time.Duration)) {
	flags.Func("run-for", "start no more tables after this `duration`"+durationHelp+note, func(text string) error {
		var limit duration
		if err := limit.Set(text); err != nil {
			return err
		}
		if *limit.value < time.Millisecond || *limit.value > maintenance.Untimed {
			return errors.New("expected from 1ms to 365d")
		}
		set(*limit.value)
		return nil
	})
}

// refuseFlags is the usage error for the first of the named flags that was given.
func refuseFlags(command *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if command.Flags().Changed(name) {
			return usage("--%s %s", name, why)
		}
	}
	return nil
}

func mandatory(command *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(command.MarkFlagRequired(name))
	}
}

func tableFlag(command *cobra.Command) *string {
	table := command.Flags().String("table", "", "the table's `key`, such as node:Person or edge:Knows")
	mandatory(command, "table")
	return table
}

func atFlag(command *cobra.Command) *string {
	return command.Flags().String("at", "", "a retained `commit`, or a time like 2024-12-31T23:59:59Z (default the head)")
}
