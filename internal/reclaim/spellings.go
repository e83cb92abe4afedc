package reclaim

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// checkSpellings refuses if a needed file may be garbage under another name: through a link, another endpoint of
// the same store, or an escaped path. A listing shows each file once, so one of the two names is in none.
func (s *tableSweep) checkSpellings() error {
	listed, unlisted := newLookalikes(), newLookalikes()
	for location, file := range s.garbage {
		if _, shown := s.listing[location]; shown {
			listed.add(file)
		} else {
			unlisted.add(file)
		}
	}
	for location, bytes := range s.needed {
		_, shown := s.listing[location]
		if unlisted.hold(location, bytes) || !shown && listed.hold(location, bytes) {
			return fault.Invalid("the table needs a file %.100q under another scheme, authority or path than "+
				"its location has, and that may be the one which would be deleted", path.Base(location))
		}
	}
	return nil
}

// lookalikes finds the garbage that may be a given file.
type lookalikes struct {
	byName map[string][]garbage
	// localBySize serves for a link to a file, and a file system that ignores case, where the two names differ.
	localBySize map[int64][]string
	stats       map[string]fs.FileInfo
}

func newLookalikes() lookalikes {
	return lookalikes{map[string][]garbage{}, map[int64][]string{}, map[string]fs.FileInfo{}}
}

func isLocal(location string) bool { return strings.HasPrefix(location, "/") }

func (l lookalikes) add(file garbage) {
	name := path.Base(file.location)
	l.byName[name] = append(l.byName[name], file)
	if isLocal(file.location) {
		l.localBySize[file.bytes] = append(l.localBySize[file.bytes], file.location)
	}
}

func (l lookalikes) hold(location string, recorded int64) bool {
	for _, namesake := range l.byName[path.Base(location)] {
		if tables.SizeAgrees(namesake.bytes, recorded) {
			return true
		}
	}
	if !isLocal(location) || len(l.localBySize) == 0 {
		return false
	}
	needed, err := os.Stat(location)
	if err != nil {
		// Whether it had to be there has been checked.
		return false
	}
	for _, other := range l.localBySize[needed.Size()] {
		if l.stats[other] == nil {
			l.stats[other], _ = os.Stat(other) // what is gone is the same as no file
		}
		if os.SameFile(needed, l.stats[other]) {
			return true
		}
	}
	return false
}
