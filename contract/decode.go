package contract

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// Decode reads one JSON value into v, refusing unknown, repeated and wrongly
// cased fields, values of another type, invalid UTF-8 and trailing data.
func Decode(data []byte, v any) error {
	if err := json.Unmarshal(data, v, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	return nil
}

// The limits on the size of a JSON body.
const (
	MaxRequestBytes  = 1 << 20
	MaxMethodBytes   = 8 << 20
	MaxDocumentBytes = 32 << 20
)

// Encode writes v in its canonical form, unless Decode would refuse that.
func Encode(v any) ([]byte, error) {
	return json.Marshal(v, json.Deterministic(true))
}

// Validate returns the error that Encode would.
func Validate(v any) error {
	_, err := Encode(v)
	return err
}
