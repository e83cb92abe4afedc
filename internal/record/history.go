package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// The history is the record's ended operations, and stored copies of them. The first copy follows the swap that ends
// an operation, so that it outlives a damaged record. If a crash or a fault kept that from being written, another
// precedes the swap that evicts it. Swaps that race may each store one:
//
//	history/GRAPH/ACCEPTED-ID-KIND-STATE.COPY.json

const (
	historyPrefix = "history/"
	firstCopy     = "first"
	// maxUnarchived is how long the list of ended operations may grow while the history cannot be written.
	maxUnarchived = 8 * MaxTerminal
)

var (
	historyFormat = storage.Format[contract.Operation]{Name: "ended operation", Version: 1}
	historyKey    = regexp.MustCompile(`/(\d{13})-([0-9A-Z]{26})-([a-z]+)-([a-z]+)\.\w+\.json$`)
)

// Ended is one line of the history's index.
type Ended struct {
	AcceptedMS  int64
	OperationID string
	Kind        contract.OperationKind
	State       contract.OperationState

	retained *contract.Operation
	copies   []string
}

func endedOf(op *contract.Operation) *Ended {
	return &Ended{op.AcceptedAt.UnixMilli(), op.OperationID, op.Request.Kind, op.State, op, nil}
}

// Place sorts operations by their acceptance.
func (e *Ended) Place() string { return fmt.Sprintf("%013d-%s", e.AcceptedMS, e.OperationID) }

func parseHistoryKey(key string) *Ended {
	parts := historyKey.FindStringSubmatch(key)
	if parts == nil {
		return nil
	}
	accepted, _ := strconv.ParseInt(parts[1], 10, 64) // they are 13 digits
	return &Ended{accepted, parts[2], contract.OperationKind(parts[3]), contract.OperationState(parts[4]), nil, nil}
}

// archive dates the operations that end with a swap, and stores those that it evicts. One that
// cannot be stored stays in the record for now: a full disk must not keep a cleanup from running.
func (k *Keeper) archive(ctx context.Context, before, next *Record) {
	for _, entry := range next.Terminal {
		if !slices.Contains(before.Terminal, entry) {
			entry.EndedAt = new(time.Now().UTC())
		}
	}
	stays := func(e *Entry) bool { return slices.Contains(next.Terminal, e) }
	evicted := slices.DeleteFunc(slices.Clone(before.Terminal), stays)
	for i, entry := range evicted {
		err := k.ensureStored(ctx, &entry.Operation)
		if err == nil {
			continue
		}
		left := evicted[i:]
		lost := max(len(left)+len(next.Terminal)-maxUnarchived, 0)
		slog.WarnContext(ctx, "the history cannot be written", "waiting", len(left)-lost, "lost", lost, "error", err)
		next.Terminal = slices.Concat(left[lost:], next.Terminal)
		return
	}
}

// concluded logs and stores those of the operations that a swap tried to end which the stored record shows so ended.
func (k *Keeper) concluded(ctx context.Context, tried []*Entry, stored *Record) {
	for _, entry := range tried {
		if !stored.retains(entry) {
			continue
		}
		log := slog.With("operation_id", entry.OperationID, "kind", entry.Request.Kind, "graph", entry.Graph)
		LogTables(ctx, log, entry.Outcome)
		if err := k.storeCopy(storage.WithPatience(ctx, 0), &entry.Operation, firstCopy); err != nil {
			log.WarnContext(ctx, "the operation is in the record alone until it is evicted", "error", err)
		}
	}
}

func copyKey(op *contract.Operation, name string) string {
	return historyPrefix + op.Graph + fmt.Sprintf("/%s-%s-%s.%s.json", endedOf(op).Place(), op.Request.Kind, op.State, name)
}

func (k *Keeper) ensureStored(ctx context.Context, op *contract.Operation) error {
	first := copyKey(op, firstCopy)
	if _, err := k.readCopy(ctx, first); err == nil {
		return k.store.Sync(ctx, []string{first})
	}
	return k.storeCopy(ctx, op, storage.NewID())
}

func (k *Keeper) storeCopy(ctx context.Context, op *contract.Operation, name string) error {
	data, err := historyFormat.Encode(op)
	if err != nil {
		return err
	}
	key := copyKey(op, name)
	if err := storage.Write(ctx, k.store, key, data); err != nil {
		return err
	}
	return k.store.Sync(ctx, []string{key})
}

func (k *Keeper) readCopy(ctx context.Context, key string) (*contract.Operation, error) {
	data, err := k.store.Read(ctx, key)
	if err != nil {
		return nil, err
	}
	return historyFormat.Decode(data)
}

// History lists the ended operations of a graph's name that were accepted since a time, the last accepted first.
// current must have been read before the call, so that an operation evicted meanwhile is not missed.
func (k *Keeper) History(ctx context.Context, current *Record, graph string, since time.Time) ([]*Ended, error) {
	byPlace := map[string]*Ended{}
	for _, entry := range current.Terminal {
		if ended := endedOf(&entry.Operation); entry.Graph == graph {
			byPlace[ended.Place()] = ended
		}
	}
	for object, err := range k.store.List(ctx, historyPrefix+graph+"/") {
		if err != nil {
			return nil, fault.Because(fault.Unavailable("the history cannot be listed"), err)
		}
		if ended := parseHistoryKey(object.Key); ended != nil {
			ended = cmp.Or(byPlace[ended.Place()], ended)
			ended.copies = append(ended.copies, object.Key)
			byPlace[ended.Place()] = ended
		}
	}
	var all []*Ended
	for _, place := range slices.Backward(slices.Sorted(maps.Keys(byPlace))) {
		if byPlace[place].AcceptedMS >= since.UnixMilli() {
			all = append(all, byPlace[place])
		}
	}
	return all, nil
}

// ReadEnded returns an operation of the history, or nil if it has expired since it was listed.
func (k *Keeper) ReadEnded(ctx context.Context, ended *Ended) (*contract.Operation, error) {
	op, failure := ended.retained, error(nil)
	// A crash may have cut one copy short.
	for i := 0; op == nil && i < len(ended.copies); i++ {
		var err error
		op, err = k.readCopy(ctx, ended.copies[i])
		if !errors.Is(err, fs.ErrNotExist) {
			failure = cmp.Or(failure, err)
		}
	}
	if op == nil && failure != nil {
		return nil, fault.Internal(failure, "operation %s cannot be read from the history", ended.OperationID)
	}
	return op, nil
}

// ExpireHistory deletes the copies of the operations, of all graphs, that were accepted before a time.
func (k *Keeper) ExpireHistory(ctx context.Context, before time.Time) error {
	var keys []string
	for object, err := range k.store.List(ctx, historyPrefix) {
		if err != nil {
			return fmt.Errorf("list the history: %w", err)
		}
		if ended := parseHistoryKey(object.Key); ended != nil && ended.AcceptedMS < before.UnixMilli() {
			keys = append(keys, object.Key)
		}
	}
	return k.store.Delete(ctx, keys)
}
