package contract

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// The limits on the size of JSON: of a request, of a request to a Method, and
// of a deployment or any other document.
const (
	MaxRequestBytes  = 1 << 20
	MaxMethodBytes   = 8 << 20
	MaxDocumentBytes = shape.MaxBytes
)

// ViolationError is the first rule that a document breaks. It never repeats a value.
type ViolationError struct {
	// Path is like "intent.base_sha" or "depends_on[2]", and empty for the whole document.
	Path string
	Rule string
}

// Error names the field and the rule.
func (e *ViolationError) Error() string { return cmp.Or(e.Path, "the document") + " " + e.Rule }

// Decode reads one JSON value into v, a pointer. If the value is not exactly
// what v's declaration admits, the error is a *ViolationError and v is untouched.
func Decode(data []byte, v any) error {
	if err := check(data, v); err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	return nil
}

// Encode writes v in its canonical form: fields in declared order, map keys
// sorted, no white space. It refuses a value that Decode would.
func Encode(v any) ([]byte, error) {
	data, err := json.Marshal(v, json.Deterministic(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, unwritable(syntax.JSONPointer, "is not valid UTF-8")
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, unwritable(semantic.JSONPointer, "has no form in JSON")
	} else if err != nil {
		return nil, fmt.Errorf("encode: %w", err)
	}
	if err := check(data, v); err != nil {
		return nil, err
	}
	return data, nil
}

// Validate returns the error that Encode would.
func Validate(v any) error {
	_, err := Encode(v)
	return err
}

func check(data []byte, v any) error {
	if v == nil {
		return errors.New("nil has no declaration")
	}
	s, err := shape.Of(reflect.TypeOf(v))
	if err != nil {
		return err
	}
	if violation := s.Check(data); violation != nil {
		return (*ViolationError)(violation)
	}
	return nil
}

func unwritable(at jsontext.Pointer, rule string) error {
	violation := &shape.Violation{Rule: rule}
	for _, name := range slices.Backward(slices.Collect(at.Tokens())) {
		violation.Under(name)
	}
	return (*ViolationError)(violation)
}

// Types lists every declared type, by name.
func Types() []reflect.Type { return slices.Clone(declared) }

// New returns a pointer to a zero value of the declared type that has a name.
func New(name string) (any, bool) {
	if i := slices.IndexFunc(declared, func(t reflect.Type) bool { return t.Name() == name }); i >= 0 {
		return reflect.New(declared[i]).Interface(), true
	}
	return nil, false
}
