// Package tables reads and changes Iceberg tables of Parquet and Avro files. It reaches files only
// through Files, and knows no catalog. A change writes new files and returns the table as it would
// then be; nothing takes effect until a warehouse commits the result.
package tables

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// readers is how many small files are fetched at once.
const readers = 32

// ErrBarred is the cause of every refusal of a location.
var ErrBarred = errors.New("barred location")

// Folder is a place for one sort of a table's files.
type Folder string

// The folders of a table.
const (
	DataFolder     Folder = "data"
	MetadataFolder Folder = "metadata"
	// DerivedFolder is for files that can be made again, and that no Iceberg client reads.
	DerivedFolder Folder = "derived"
)

// Files is where one table's files are. A location is a file's address as Iceberg metadata has it.
// A key is what the warehouse calls a file that it wrote.
type Files interface {
	// Read and Open refuse a location that the table may not name.
	Read(ctx context.Context, location string) ([]byte, error)
	Open(ctx context.Context, location string) (storage.Reader, error)
	// Key gives a new file in a folder its key, and Location says where a key's file is.
	Key(folder Folder, name string) string
	Location(key string) string
	Create(ctx context.Context, key string) (storage.Writer, error)
	// Moved returns where a location is now, if the warehouse has moved since it was written.
	Moved(location string) (now string, moved bool)
}

// inMemory is a file that was fetched whole.
type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// guard turns a decoder's panic on a damaged file into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", storage.ErrDamaged, cause)
	}
}
