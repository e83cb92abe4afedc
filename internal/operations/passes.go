package operations

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Any local process can start a workflow or make a schedule in the embedded Temporal, under any actor's name. So a
// front end leaves a pass for each that it has let through: an empty object in the root, named by a digest. Whoever
// could forge one could change the data too. An external Temporal has its own access control, and may have front ends
// of the first release, so there the passes are not asked for.
const (
	orderPasses    = "passes/orders/"
	schedulePasses = "passes/schedules/"
	// adoptedKey says that the schedules from before there were passes have got theirs.
	adoptedKey = "passes/adopted"
)

// digest uses the encoding by which a value goes through Temporal.
func digest[T Order | Standing](value T) string {
	encoded, _ := json.Marshal(value) // it holds strings, numbers and a time
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func (o Order) pass() string { return orderPasses + digest(o) }

func passesOf(lifetime, schedule string) string {
	return schedulePasses + lifetime + "/" + schedule + "/"
}

func (s Standing) pass() string { return passesOf(s.Lifetime, s.Definition.Name) + digest(s) }

// grant works on a full disk, where a cleanup must still be admitted.
func (s *Service) grant(ctx context.Context, pass string) error {
	if err := storage.Write(storage.WithReserve(ctx), s.Cluster.Store, pass, nil); err != nil {
		return fault.Because(fault.Unavailable("the root cannot be written, so nothing was accepted"), err)
	}
	return nil
}

// grantForGood may be repeated.
func (s *Service) grantForGood(ctx context.Context, pass string) error {
	if _, err := s.Cluster.Store.Read(ctx, pass); err != nil {
		if err := s.grant(ctx, pass); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return s.Cluster.Store.Sync(ctx, []string{pass})
}

func (s *Service) revoke(ctx context.Context, pass string) {
	if err := s.Cluster.Store.Delete(storage.WithPatience(ctx, 0), []string{pass}); err != nil {
		s.Log.WarnContext(ctx, "a spent pass is left in the root for now", "error", err)
	}
}

func (s *Service) checkPass(ctx context.Context, pass, refusal string) error {
	if !s.Sole {
		return nil
	}
	_, err := s.Cluster.Store.Read(ctx, pass)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(contract.CodeForbidden, "%s", refusal)
	}
	if err != nil {
		return fault.Because(fault.Unavailable("the root cannot be read"), err)
	}
	return nil
}

// CheckPass refuses an order that no front end is waiting on.
func (s *Service) CheckPass(ctx context.Context, order Order) error {
	return s.checkPass(ctx, order.pass(), "no submission is waiting for this run; submit operations through Graphkeep")
}

// AdoptSchedules gives passes, once for a root, to the schedules that the first release made.
func (s *Service) AdoptSchedules(ctx context.Context) error {
	if _, err := s.Cluster.Store.Read(ctx, adoptedKey); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	state, err := s.Cluster.State(ctx)
	if err != nil {
		return err
	}
	for name, lifetime := range state.Graphs {
		standings, err := s.Runner.Standings(ctx, lifetime)
		if err != nil {
			return fmt.Errorf("list the schedules of %s: %w", name, err)
		}
		for _, standing := range standings {
			if err := s.grantForGood(ctx, standing.pass()); err != nil {
				return err
			}
		}
	}
	return s.grantForGood(ctx, adoptedKey)
}

// expirePasses deletes those of submissions whose front end died before it could.
func (s *Service) expirePasses(ctx context.Context, before time.Time) error {
	var spent []string
	for object, err := range s.Cluster.Store.List(ctx, orderPasses) {
		if err != nil {
			return err
		}
		if object.Modified.Before(before) {
			spent = append(spent, object.Key)
		}
	}
	return s.Cluster.Store.Delete(ctx, spent)
}
