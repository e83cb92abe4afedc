package dataset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// An edge without an id gets a new one at each load, so nothing else would notice a file that is loaded twice.
// A table remembers how its latest such loads began.
const (
	openingLines = 100
	openingsKept = 32
)

// opening is the first lines without an id that a load has for one table.
type opening struct {
	digest digester
	lines  int
}

func (o *opening) add(line []byte) {
	if o.lines == 0 {
		o.digest = newDigester()
	}
	if o.lines < openingLines {
		o.digest.add(line)
		o.lines++
	}
}

// remember adds the opening to a change of t, and returns a warning if an earlier load had the same.
func (o *opening) remember(t *tables.Table, change *tables.Change, emptied bool) (warning string) {
	earlier := strings.Fields(t.Properties()[native.OpeningsProperty])
	if emptied && len(earlier) > 0 {
		earlier, change.Unset = nil, []string{native.OpeningsProperty}
	}
	if o.lines == 0 {
		return ""
	}
	if slices.Contains(earlier, o.digest.String()) {
		return fmt.Sprintf("edges of %s were doubled, unless they had been deleted: "+
			"they have no ids, and an earlier load began with the same ones; "+
			"`graphkeep rollback` undoes this load, and ids or --mode overwrite prevent it", t.Key)
	}
	kept := append(earlier[max(len(earlier)+1-openingsKept, 0):], o.digest.String())
	change.Set = iceberg.Properties{native.OpeningsProperty: strings.Join(kept, " ")}
	return ""
}
