package contract

import "fmt"

// A field of one of these types has a single value on the wire, so its zero
// value is right and no other can be put in it.
type (
	// Version1 is the schema version "1".
	Version1 struct{}
	// Version2 is the schema version "2".
	Version2 struct{}
	// Redacted is the word "redacted", in place of something private.
	Redacted struct{}
	// Withheld is left out when written, and may be absent or null when read.
	Withheld struct{}
)

// MarshalText returns the one value.
func (Version1) MarshalText() ([]byte, error) { return []byte("1"), nil }

// MarshalText returns the one value.
func (Version2) MarshalText() ([]byte, error) { return []byte("2"), nil }

// MarshalText returns the one value.
func (Redacted) MarshalText() ([]byte, error) { return []byte("redacted"), nil }

// UnmarshalText refuses any other value.
func (v *Version1) UnmarshalText(text []byte) error { return expect(text, v.MarshalText) }

// UnmarshalText refuses any other value.
func (v *Version2) UnmarshalText(text []byte) error { return expect(text, v.MarshalText) }

// UnmarshalText refuses any other value.
func (r *Redacted) UnmarshalText(text []byte) error { return expect(text, r.MarshalText) }

func expect(text []byte, constant func() ([]byte, error)) error {
	want, err := constant()
	if err == nil && string(text) != string(want) {
		return fmt.Errorf("must be %q", want)
	}
	return err
}
