package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// say writes a line for people to stderr.
func (a *app) say(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

// page is a command's text output. Tabs separate the cells of a table.
type page struct{ io.Writer }

func (p page) line(format string, args ...any) { _, _ = fmt.Fprintf(p, format+"\n", args...) }

// print writes a command's result to stdout: as JSON if that was asked for, and otherwise as text.
func (a *app) print(result any, text func(page)) error {
	a.printed = true
	if a.json {
		encoded, err := json.Marshal(result, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
		if err == nil {
			_, err = a.stdout.Write(append(encoded, '\n'))
		}
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	text(page{table})
	return table.Flush()
}

// cell keeps a user's text from being taken for a line break, a column or a terminal's escape.
func cell(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// someTables names the first of count tables, as many as fit a line.
func someTables(keys []string, count uint64) string {
	const most = 3
	var shown []string
	for _, key := range keys[:min(len(keys), most)] {
		shown = append(shown, cell(key))
	}
	text := strings.Join(shown, ", ")
	if more := count - uint64(len(shown)); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
