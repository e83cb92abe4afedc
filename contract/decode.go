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
