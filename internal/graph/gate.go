package graph

import (
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// The bounds of a gate's lease. The minimum lets a run with a hold of 0 publish;
// the usual length is what writers lose if the holder dies.
const (
	MinLease   = time.Second
	UsualLease = 5 * time.Second
)

// Gate asks other committers to wait. It only spares its holder a lost race:
// safety rests on the swap of main, so a wrong clock costs time and no data.
type Gate struct {
	Holder  string    `json:"holder"`
	Since   time.Time `json:"since"`
	LeaseMS int64     `json:"lease_ms"`
}

// awaitGate reads main once its gate is open, has expired or belongs to holder.
func (g *Graph) awaitGate(ctx context.Context, holder string) (Ref, error) {
	var seen storage.Version
	var opens time.Time
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 25*time.Millisecond) {
		ref, err := g.Ref(ctx)
		if err != nil || ref.Gate == nil || ref.Gate.Holder == holder {
			return ref, err
		}
		if ref.version != seen {
			// The holder's clock may be ahead of ours, so never wait past one lease.
			lease := time.Duration(ref.Gate.LeaseMS) * time.Millisecond
			seen, opens = ref.version, time.Now().Add(min(lease, time.Until(ref.Gate.Since.Add(lease))))
		}
		if !time.Now().Before(opens) {
			return ref, nil
		}
		if err := storage.Sleep(ctx, pause); err != nil {
			return Ref{}, err
		}
	}
}

// TakeGate closes the gate for at most lease, and returns main as it left it.
// That swap also ends every earlier attempt to advance main: none can land now.
func (g *Graph) TakeGate(ctx context.Context, holder string, lease time.Duration) (Ref, error) {
	for {
		ref, err := g.awaitGate(ctx, holder)
		if err != nil {
			return Ref{}, err
		}
		ref.Gate = &Gate{Holder: holder, Since: time.Now().UTC(), LeaseMS: max(lease, MinLease).Milliseconds()}
		if ref, err = g.swap(ctx, ref); !errors.Is(err, storage.ErrRefused) {
			return ref, err
		}
	}
}

// ReleaseGate opens the gate if main is still as TakeGate returned it. It is a
// courtesy, also after ctx has ended: a gate that stays closed expires by itself.
func (g *Graph) ReleaseGate(ctx context.Context, held Ref) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), UsualLease)
	defer cancel()
	held.Gate = nil
	_, _ = g.swap(ctx, held)
}
