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
	// properties holds the members of "data". If that is no object, data holds it.
	properties []property
	data       jsontext.Value
}

type property struct {
	name  []byte
	value jsontext.Value
}

// Parser splits lines. The zero value is ready, and is not safe for concurrent use.
type Parser struct {
	scanner    scanner
	properties []property
	// key is the last line's table, which the next most likely has too.
	key string
}

// scanner walks one JSON text, reusing its buffers.
type scanner struct {
	text    []byte
	source  bytes.Buffer
	decoder jsontext.Decoder
}

func (s *scanner) start(text []byte) {
	s.text, s.source = text, *bytes.NewBuffer(text)
	s.decoder.Reset(&s.source)
}

// each enters an object or an array, and calls visit to read each value. An array's have no name.
func (s *scanner) each(visit func(name []byte) error) error {
	opening, err := s.decoder.ReadToken()
	if err != nil {
		return syntax(s.text, err)
	}
	object := opening.Kind() == '{'
	for kind := s.decoder.PeekKind(); kind != '}' && kind != ']'; kind = s.decoder.PeekKind() {
		var name []byte
		if object {
			quoted, err := s.next()
			if err != nil {
				return err
			}
			name = unquote(quoted)
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return syntax(s.text, err)
	}
	return nil
}

// next returns a value as a slice of the text.
func (s *scanner) next() (jsontext.Value, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, syntax(s.text, err)
	}
	end := int(s.decoder.InputOffset())
	return s.text[end-len(value) : end], nil
}

func (s *scanner) ended() bool { return len(bytes.TrimSpace(s.text[s.decoder.InputOffset():])) == 0 }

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
	p.scanner.start(text)
	p.properties = p.properties[:0]
	err := p.scanner.each(func(name []byte) error {
		if string(name) == "data" && p.scanner.decoder.PeekKind() == '{' {
			return p.scanner.each(p.addProperty)
		}
		value, err := p.scanner.next()
		if err != nil {
			return err
		}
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
	switch {
	case err != nil:
	case !p.scanner.ended():
		err = errors.New("text follows the JSON object; put one object on each line, with no comma after it")
	case line.Table == "":
		err = errors.New(`the line has neither "type" (a node) nor "edge"`)
	}
	line.properties = p.properties
	return line, err
}

func (p *Parser) addProperty(name []byte) error {
	value, err := p.scanner.next()
	p.properties = append(p.properties, property{name, value})
	return err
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
