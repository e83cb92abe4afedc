// Package rows converts between the load format, one JSON object a line, and
// the Arrow batches of a declared table. CSV, and Parquet whose rows are not valid as they stand,
// are turned into lines first, so that one set of rules decides what is refused.
package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// Line is a load line, split into its members. It is valid until the next Parse.
type Line struct {
	// Table is the key of the table that the line names.
	Table string

	id, from, to jsontext.Value
	data         jsontext.Value
}

// Parser splits lines. The zero value is ready, and is not safe for concurrent use.
type Parser struct {
	outer, inner scanner
	// key is the last line's table, which the next most likely has too.
	key string
}

// scanner walks one JSON object or array, reusing its buffers.
type scanner struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
}

// each calls visit with every member of an object, or with every element of an
// array and no name. The values are slices of text.
func (s *scanner) each(text []byte, visit func(name []byte, value jsontext.Value) error) error {
	s.source = *bytes.NewBuffer(text)
	s.decoder.Reset(&s.source)
	opening, err := s.decoder.ReadToken()
	if err != nil {
		return syntax(text, err)
	}
	object := opening.Kind() == '{'
	for kind := s.decoder.PeekKind(); kind != '}' && kind != ']'; kind = s.decoder.PeekKind() {
		var name []byte
		if object {
			quoted, err := s.next(text)
			if err != nil {
				return err
			}
			name = unquote(quoted)
		}
		value, err := s.next(text)
		if err == nil {
			err = visit(name, value)
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return syntax(text, err)
	}
	if len(bytes.TrimSpace(text[s.decoder.InputOffset():])) > 0 {
		return errors.New("text follows the JSON object; put one object on each line, with no comma after it")
	}
	return nil
}

func (s *scanner) next(text []byte) (jsontext.Value, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, syntax(text, err)
	}
	end := int(s.decoder.InputOffset())
	return text[end-len(value) : end], nil
}

// unquote returns the text of a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // the decoder has validated it
	return text
}

func syntax(text []byte, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the line ends inside the JSON object; each object must be whole on one line")
	}
	problem, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("field %.80q appears twice", problem.JSONPointer.LastToken())
	}
	cause := problem.Err.Error()
	if strings.Contains(cause, "UTF-8") {
		cause += "; save the file as UTF-8"
	} else if rest := bytes.TrimPrefix(text[min(int(problem.ByteOffset), len(text)):], []byte("-")); bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Inf")) {
		cause = `JSON has no bare NaN or Infinity; write null for a missing value, or "NaN", "Infinity" or "-Infinity" in quotes`
	}
	if field := problem.JSONPointer.LastToken(); field != "" {
		cause += fmt.Sprintf(" (near field %.80q)", field)
	}
	return fmt.Errorf("not valid JSON at byte %d: %s", problem.ByteOffset+1, cause)
}

// Parse splits a line that is not blank.
func (p *Parser) Parse(text []byte) (Line, error) {
	var line Line
	if first := jsontext.Value(text).Kind(); first != '{' {
		return line, fmt.Errorf(`expected one JSON object on each line, as in {"type":"Person","id":"1","data":{}}, and found %.24q`, text)
	}
	err := p.outer.each(text, func(name []byte, value jsontext.Value) error {
		switch string(name) {
		case "type", "edge":
			return p.name(&line, string(name), value)
		case "id":
			line.id = value
		case "from":
			line.from = value
		case "to":
			line.to = value
		case "data":
			line.data = value
		default:
			return fmt.Errorf(`unknown field %.80q; a line has "type" or "edge", "id", "from", "to", and its properties under "data"`, name)
		}
		return nil
	})
	if err == nil && line.Table == "" {
		err = errors.New(`the line has neither "type" (a node) nor "edge"`)
	}
	return line, err
}

func (p *Parser) name(l *Line, field string, value jsontext.Value) error {
	switch {
	case isNull(value):
	case value.Kind() != '"':
		return fmt.Errorf("field %q: %w", field, expected("the name of a type", value))
	case l.Table != "":
		return errors.New(`the line has both "type" and "edge"`)
	case field == "type":
		l.Table = p.keyOf(graph.NodeNamespace, unquote(value))
	default:
		l.Table = p.keyOf(graph.EdgeNamespace, unquote(value))
	}
	return nil
}

func (p *Parser) keyOf(namespace string, name []byte) string {
	if p.key != graph.Key(namespace, string(name)) {
		p.key = graph.Key(namespace, string(name))
	}
	return p.key
}

func isNull(value jsontext.Value) bool { return len(value) == 0 || value[0] == 'n' }

func expected(what string, value jsontext.Value) error {
	return fmt.Errorf("expected %s, and found %s", what, strings.Map(printable, fmt.Sprintf("%.60s", []byte(value))))
}

func printable(r rune) rune {
	if !strconv.IsPrint(r) {
		return ' '
	}
	return r
}
