package storage

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// ErrDamaged means that a stored object is not what its format says.
var ErrDamaged = fault.Condition("a stored object is damaged")

// ErrNewerFormat means that a later release wrote the object.
var ErrNewerFormat = errors.New("newer format")

// Format encodes one kind of stored JSON object, stamped with its version.
type Format[T any] struct {
	Name    string
	Version int
}

type stamped[T any] struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Body    T      `json:"body"`
}

// Encode returns the stored form of value.
func (f Format[T]) Encode(value *T) ([]byte, error) {
	data, err := json.Marshal(stamped[*T]{f.Name, f.Version, value}, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", f.Name, err)
	}
	return data, nil
}

// Decode reads a stored object, and refuses one of a newer version.
func (f Format[T]) Decode(data []byte) (*T, error) {
	var object stamped[*T]
	err := json.Unmarshal(data, &object)
	// The stamp precedes the body, so it is read even if a newer body does not parse.
	switch {
	case object.Format == f.Name && object.Version > f.Version:
		return nil, f.Newer(object.Version)
	case err != nil:
		return nil, fmt.Errorf("decode %s: %w: %w", f.Name, ErrDamaged, err)
	case object.Format != f.Name || object.Version < 1 || object.Body == nil:
		return nil, fmt.Errorf("decode %s: %w: no stamp or body", f.Name, ErrDamaged)
	}
	return object.Body, nil
}

// Newer is the refusal of an object stamped with a later version.
func (f Format[T]) Newer(version int) error {
	return fault.Because(
		fault.Conflict("the stored %s has format version %d, and this release reads up to %d; upgrade graphkeep", f.Name, version, f.Version),
		ErrNewerFormat)
}

// As returns the format at an earlier version, for a value that an earlier release can read as well.
func (f Format[T]) As(version int) Format[T] { return Format[T]{f.Name, version} }
