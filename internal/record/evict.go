package record

import (
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// The runs that the server starts by itself have places and a mark of their own in the record, so that however many
// there are, no caller's record is evicted and no caller's id expires. Their ids have ownTag after the time.
const (
	ownTag    = "GKEEP0"
	timeChars = 10
)

// NewOwnID mints the id of a run that the server starts by itself.
func NewOwnID() string {
	id := storage.NewID()
	return id[:timeChars] + ownTag + id[timeChars+len(ownTag):]
}

func isOwn(id string) bool { return strings.HasPrefix(id[min(timeChars, len(id)):], ownTag) }

// evict keeps the callers' operations that ended last, and as many of the server's own.
func (r *Record) evict() {
	var kept []*Entry
	counts := map[bool]int{}
	for _, entry := range slices.Backward(r.Terminal) {
		own := isOwn(entry.OperationID)
		counts[own]++
		minted, _ := MintedMS(entry.OperationID) // Admit checked the id
		switch {
		case counts[own] <= MaxTerminal:
			kept = append(kept, entry)
		case own:
			r.OwnMarkMS = raised(r.OwnMarkMS, minted)
		default:
			r.MarkMS = raised(r.MarkMS, minted)
		}
	}
	slices.Reverse(kept)
	r.Terminal = kept
}

func raised(mark *uint64, ms uint64) *uint64 {
	if mark == nil || *mark < ms {
		return &ms
	}
	return mark
}

// markFor returns the time up to which ids like this one may have been forgotten, or nil.
func (r *Record) markFor(id string) *uint64 {
	if r.OwnMarkMS != nil && isOwn(id) {
		return raised(r.MarkMS, *r.OwnMarkMS)
	}
	return r.MarkMS
}
