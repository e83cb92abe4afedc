package seal

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/graphkeep/graphkeep/internal/textfile"
)

// Key is a secret of 256 bits.
type Key [32]byte

// Format keeps a key out of any message.
func (Key) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("(secret)")) }

// Ring is the keys that a process may use, newest first.
type Ring interface {
	// Keys reads the ring as it is now.
	Keys() ([]Key, error)
	// Add puts a new key first. The caller holds the database's lock.
	Add() (Key, error)
	// String tells an operator where the keys come from.
	String() string
}

// Parse reads keys in hexadecimal, separated by commas or white space. Its error never quotes the text.
func Parse(text string) ([]Key, error) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(fields) == 0 {
		return nil, errors.New("it holds no key")
	}
	keys := make([]Key, len(fields))
	for i, field := range fields {
		raw, err := hex.DecodeString(field)
		if err != nil || len(raw) != len(keys[i]) {
			return nil, fmt.Errorf("key %d is not 64 hexadecimal digits; make one with `openssl rand -hex 32`", i+1)
		}
		keys[i] = Key(raw)
	}
	return keys, nil
}

// Setting is a ring given as the text of a setting.
type Setting struct{ Name, Text string }

// Keys implements Ring.
func (s Setting) Keys() ([]Key, error) { return Parse(s.Text) }

// Add implements Ring by refusing: only the operator can change a setting.
func (s Setting) Add() (Key, error) {
	return Key{}, errors.New("its first key is in use already; put a new key before it, with a comma between them")
}

func (s Setting) String() string { return s.Name }

// File is a ring kept in the file of this name, one key a line. A missing file is an empty ring.
type File string

// Keys implements Ring.
func (f File) Keys() ([]Key, error) {
	text, err := textfile.Read(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return Parse(text)
}

// Add implements Ring. The older keys stay, since a backup may need one.
func (f File) Add() (key Key, err error) {
	older, err := f.Keys()
	if err != nil {
		return key, err
	}
	_, _ = rand.Read(key[:]) // it never fails
	var text strings.Builder
	for _, key := range append([]Key{key}, older...) {
		text.WriteString(hex.EncodeToString(key[:]) + "\n")
	}
	return key, f.replace(text.String())
}

func (f File) String() string { return "the key file " + string(f) }

// replace returns only once the file would survive a loss of power, since data is about to depend on it.
func (f File) replace(text string) error {
	dir := filepath.Dir(string(f))
	if err := MakeDirectory(dir); err != nil {
		return err
	}
	next, err := os.CreateTemp(dir, ".key-") // with mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(next.Name()) }() // already gone after the rename
	_, err = next.WriteString(text)
	if err = errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), string(f)); err != nil {
		return err
	}
	return syncDirectory(dir)
}

// MakeDirectory durably makes a directory that only its owner can read, unless it exists.
func MakeDirectory(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDirectory(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDirectory(filepath.Dir(dir))
}

func syncDirectory(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
