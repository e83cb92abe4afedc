package reclaim

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// doubts holds, by UUID, the tables of which a cleanup deletes nothing, because it cannot tell what they need.
type doubts map[string]doubt

type doubt struct {
	key   string
	cause error
	// declared says that the table belongs to the graph's schema, and so names no file outside the root.
	declared bool
}

// add keeps a table's first cause.
func (d doubts) add(entry graph.Entry, cause error) {
	if _, known := d[entry.UUID]; !known {
		d[entry.UUID] = doubt{entry.Key, cause, entry.Declared != ""}
	}
}

// cover reports whether an object is in the directory of a table in doubt.
func (d doubts) cover(key string) bool {
	_, covered := d[native.OwnerOf(key)]
	return covered
}

// tableFaults are the causes that lie in what a table has stored, and that trying again does not cure.
// The last five are how storage refuses a path that damage has garbled.
var tableFaults = []error{
	storage.ErrDamaged, fs.ErrNotExist, tables.ErrBarred,
	fs.ErrInvalid, syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG,
}

// ofOneTable reports whether an error in reading a table is that table's own, and not a fault of storage.
func ofOneTable(err error) bool {
	if errors.Is(err, tables.ErrUnwritable) {
		return false
	}
	caused := slices.ContainsFunc(tableFaults, func(cause error) bool { return errors.Is(err, cause) })
	return caused || fault.Is(err, contract.CodeBadRequest)
}

func unlessOfOneTable(err error) error {
	if ofOneTable(err) {
		return nil
	}
	return err
}
