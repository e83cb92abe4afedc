package native

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Each metadata file of a table repeats the snapshots of the one before, so to parse them all takes time by the
// square of their number. To compare their text with a later file's is far quicker, and misses no damage.

// longHistory is how many snapshots make that worth while.
const longHistory = 8

// History is the text of the snapshots and the snapshot log in one sound metadata file.
type History struct {
	snapshots, log array
	// places holds each snapshot's index, by id.
	places map[int64]int
}

// OpenBeyond is Open for a walk that has dealt with all the snapshots of seen, which may be nil. If the table has no
// others, most of them are left out of its metadata. Otherwise it is whole, and its history is returned if that is long.
func OpenBeyond(ctx context.Context, g *graph.Graph, entry graph.Entry, seen *History) (*Table, *History, error) {
	data, err := ReadMetadata(ctx, g, entry.Metadata)
	if err != nil {
		return nil, nil, unreadableMetadata(entry, err)
	}
	if short, within := seen.shorten(data); within {
		// If this fails, the whole file says why.
		metadata, err := tables.ParseMetadata(short)
		if err == nil {
			t, err := pinnedBy(g, entry, metadata)
			return t, nil, err
		}
	}
	metadata, err := tables.ParseMetadata(data)
	if err != nil {
		return nil, nil, unreadableMetadata(entry, err)
	}
	t, err := pinnedBy(g, entry, metadata)
	snapshots := metadata.Snapshots()
	if err != nil || len(snapshots) < longHistory {
		return t, nil, err
	}
	history := &History{arrayIn(data, "snapshots"), arrayIn(data, "snapshot-log"), map[int64]int{}}
	if len(history.snapshots) != len(snapshots) {
		return t, nil, nil
	}
	for i, snapshot := range snapshots {
		history.places[snapshot.SnapshotID] = i
	}
	return t, history, nil
}

// shorten returns a metadata file with only the snapshots that its branches and tags name, if all of them are in h.
func (h *History) shorten(data []byte) (short []byte, within bool) {
	if h == nil {
		return nil, false
	}
	before, count, after := h.snapshots.cut(data, "snapshots")
	if count == 0 {
		return nil, false
	}
	short = slices.Concat(before, after)
	// The last entry stays, since the date of the file is checked against it.
	if before, entries, after := h.log.cut(short, "snapshot-log"); entries > 0 {
		short = slices.Concat(before, h.log[entries-1], after)
	}
	var refs map[string]struct {
		ID int64 `json:"snapshot-id"`
	}
	decoder, found := seek(short, "refs")
	if !found {
		return nil, false
	}
	text, err := decoder.ReadValue()
	if err != nil || json.Unmarshal(text, &refs) != nil {
		return nil, false
	}
	var named array
	taken := map[int64]bool{}
	for _, ref := range refs {
		place, known := h.places[ref.ID]
		if known && place < count && !taken[ref.ID] {
			named, taken[ref.ID] = append(named, h.snapshots[place]), true
		}
	}
	at, found := startOf(short, "snapshots")
	return slices.Concat(short[:at], bytes.Join(named, []byte(",")), short[at:]), found
}

// array is the text of each element of a JSON array.
type array [][]byte

// arrayIn returns the elements of an array in a JSON object, and nothing if there is no such array.
func arrayIn(object []byte, name string) (elements array) {
	decoder, found := enter(object, name)
	for found && decoder.PeekKind() != ']' {
		element, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		elements = append(elements, element.Clone())
	}
	return elements
}

// cut returns the text around the elements of an array in a JSON object,
// if they are just the first count of a. Otherwise count is 0.
func (a array) cut(object []byte, name string) (before []byte, count int, after []byte) {
	at, found := startOf(object, name)
	if !found {
		return nil, 0, nil
	}
	rest := object[at:]
	for i, element := range a {
		rest, found = bytes.CutPrefix(rest, element)
		if found && bytes.HasPrefix(rest, []byte("]")) {
			return object[:at], i + 1, rest
		}
		if !found || !bytes.HasPrefix(rest, []byte(",")) {
			break
		}
		rest = rest[1:]
	}
	return nil, 0, nil
}

// startOf returns the offset just after the opening bracket of an array in a JSON object.
func startOf(object []byte, name string) (offset int, found bool) {
	decoder, found := enter(object, name)
	if !found {
		return 0, false
	}
	return int(decoder.InputOffset()), true
}

// enter returns a decoder that is about to read the elements of an array in a JSON object.
func enter(object []byte, name string) (*jsontext.Decoder, bool) {
	decoder, found := seek(object, name)
	if !found {
		return nil, false
	}
	token, err := decoder.ReadToken()
	return decoder, err == nil && token.Kind() == '['
}

// seek returns a decoder that is about to read a member of a JSON object. It reads nothing beyond.
func seek(object []byte, name string) (*jsontext.Decoder, bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object))
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() != '{' {
		return nil, false
	}
	for {
		token, err = decoder.ReadToken()
		if err != nil || token.Kind() != '"' {
			return nil, false
		}
		if token.String() == name {
			return decoder, true
		}
		if decoder.SkipValue() != nil {
			return nil, false
		}
	}
}
