// Package autopilot keeps a graph's tables healthy with no schedule. Each pass surveys the tables, and submits one
// ordinary operation for those that gain the most. All that it knows is one object in the root, so a pass may run in
// any process, and more than once.
package autopilot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	statePrefix = "autopilots/"

	defaultEverySeconds = 60
	defaultDailyBytes   = 256 << 30
	// maxSwaps bounds the tries of one change, which races only with other passes and with requests.
	maxSwaps = 10
)

var stateFormat = storage.Format[state]{Name: "autopilot", Version: 1}

// Subject names one lifetime of a graph or of an attached catalog. It is the input of the workflow.
type Subject struct {
	Graph    string `json:"graph"`
	Lifetime string `json:"lifetime"`
}

func (s Subject) key() string { return statePrefix + s.Graph + ".json" }

// state is one graph's autopilot.
type state struct {
	Counter  uint64 `json:"counter"`
	Lifetime string `json:"lifetime"`
	Enabled  bool   `json:"enabled"`
	settings `json:"settings"`
	// Notice is why it turned itself off, or why its last pass could start nothing.
	Notice string `json:"notice,omitzero"`

	LastPassAt time.Time `json:"last_pass_at,omitzero"`
	NextPassAt time.Time `json:"next_pass_at,omitzero"`
	// Spent is the bytes that were rewritten on Day.
	Day   string `json:"day,omitzero"`
	Spent int64  `json:"spent,omitzero"`
	// CleanedAt is when a whole graph's last successful cleanup was chosen.
	CleanedAt time.Time `json:"cleaned_at,omitzero"`
	// Run is stored before it is submitted, so that it is submitted once, and always accounted for.
	Run *run `json:"run,omitzero"`
	// Pasts is by job id. It holds only the jobs that are wanted, or must not be run yet.
	Pasts map[string]past `json:"pasts,omitempty"`
}

// settings are as in contract.Autopilot.
type settings struct {
	Actor        string `json:"actor"`
	EverySeconds uint64 `json:"every_seconds"`
	Cleanup      bool   `json:"cleanup,omitzero"`
	DailyBytes   int64  `json:"daily_bytes"`
	Window       string `json:"window,omitzero"`
}

func settingsOf(actor string, request contract.AutopilotRequest) settings {
	return settings{
		Actor: actor, Cleanup: request.Cleanup, Window: request.Window,
		EverySeconds: *cmp.Or(request.EverySeconds, new(uint64(defaultEverySeconds))),
		DailyBytes:   int64(*cmp.Or(request.DailyBytes, new(uint64(defaultDailyBytes)))),
	}
}

func (s settings) every() time.Duration { return time.Duration(s.EverySeconds) * time.Second }

// past is what has happened to a job.
type past struct {
	// Since is when it began to wait for a run.
	Since time.Time `json:"since,omitzero"`
	// Setbacks counts the runs in a row that did not do it, and Cause is the last one's.
	Setbacks uint64 `json:"setbacks,omitzero"`
	Cause    string `json:"cause,omitzero"`
	// NotBefore is the end of its rest, after a run.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// run is an operation that was chosen.
type run struct {
	OperationID string    `json:"operation_id"`
	Actor       string    `json:"actor"`
	ChosenAt    time.Time `json:"chosen_at"`
	// Jobs are of one kind.
	Jobs []job `json:"jobs"`
	// MaxBytes and RunForMS bound an optimize.
	MaxBytes int64 `json:"max_bytes"`
	RunForMS int64 `json:"run_for_ms"`
	// Behind says that other jobs only wait their turn. RestMS is the least pause that the survey calls for.
	Behind bool  `json:"behind,omitzero"`
	RestMS int64 `json:"rest_ms"`
}

func (r *run) request() contract.OperationRequest {
	request := contract.OperationRequest{Kind: r.Jobs[0].Kind}
	for _, j := range r.Jobs {
		if j.Table != "" {
			request.Tables = append(request.Tables, j.Table)
		}
	}
	if request.Kind == contract.KindCleanup {
		request.Confirm = new(true)
	}
	return request
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func (s *state) spentOn(now time.Time) int64 {
	if s.Day != dayOf(now) {
		return 0
	}
	return s.Spent
}

// read returns an autopilot that is off for a lifetime which has had none.
func read(ctx context.Context, store storage.Store, subject Subject) (*state, storage.Version, error) {
	fresh := &state{Lifetime: subject.Lifetime, settings: settingsOf("", contract.AutopilotRequest{})}
	data, version, err := store.Get(ctx, subject.key())
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, storage.Absent, nil
	}
	if err != nil {
		return nil, version, fault.Because(fault.Unavailable("the autopilot's state cannot be read"), err)
	}
	stored, err := stateFormat.Decode(data)
	switch {
	case errors.Is(err, storage.ErrDamaged):
		fresh.Notice = "its stored state is damaged; turn it on again"
	case err != nil:
		return nil, version, err
	case stored.Lifetime == subject.Lifetime:
		return stored, version, nil
	default:
		fresh.Counter = stored.Counter
	}
	return fresh, version, nil
}

// update swaps in a change, which must find its own effect if it is made twice.
// It stores nothing if the change returns false.
func update(ctx context.Context, store storage.Store, subject Subject, change func(*state) bool) (*state, error) {
	// A full disk must not keep a cleanup from being chosen, or the autopilot from being turned off.
	ctx = storage.WithReserve(ctx)
	for swaps := 1; ; swaps++ {
		current, version, err := read(ctx, store, subject)
		if err != nil || !change(current) {
			return current, err
		}
		current.Counter++
		data, err := stateFormat.Encode(current)
		if err == nil {
			_, err = store.Put(ctx, subject.key(), data, version)
		}
		raced, unknown := errors.Is(err, storage.ErrRefused), errors.Is(err, storage.ErrUnknown)
		switch {
		case err == nil:
			return current, nil
		case (raced || unknown) && swaps < maxSwaps:
		case unknown:
			return nil, fault.Because(fault.Unknown("the autopilot's state may have been changed; send the request again"), err)
		default:
			return nil, fault.Because(fault.Unavailable("the autopilot's state cannot be written"), err)
		}
	}
}
