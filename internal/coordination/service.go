// Package coordination is the typed protocol's two authorities: a durable queue
// of work items with fenced leases, and holds on development lanes with quotas.
// Each method reads from the store, asks the rules, and writes, in one atomic call.
package coordination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/coordination/store"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Role names the root's stamp of its coordination database.
const Role = "coordination database"

const (
	databaseFile  = "coordination.db"
	keyFile       = "coordination.key"
	sweepInterval = time.Hour
)

// Settings says where the state and its keys are. All may be empty.
type Settings struct{ DatabaseURL, Keys, KeyFile string }

// Options is what a Service works with.
type Options struct {
	Settings
	Cluster *cluster.Cluster
	// StateDir holds the database and the key file, unless the settings say otherwise. It defaults to one in the root.
	StateDir string
	Log      *slog.Logger
	// Now replaces the database's clock, if it is set.
	Now func() time.Time
}

// Service answers the methods. It is safe for concurrent use.
type Service struct {
	options Options
	store   atomic.Pointer[store.Store]

	// attempts lets the calls that find the store closed share one attempt to open it, and not queue for one each.
	attempts singleflight.Group
	// opening orders the opening of the store with Close.
	opening  sync.Mutex
	life     context.Context
	end      context.CancelFunc
	sweeping sync.WaitGroup
}

// Start opens the database if the root has one or the settings name one, so that a wrong
// database or key is found now. Otherwise nothing is made until the first call.
// A PostgreSQL that is not available stops nothing: each call then tries to open it.
func Start(ctx context.Context, options Options) (*Service, error) {
	s := &Service{options: options}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	state, err := options.Cluster.State(ctx)
	_, missing := os.Stat(options.stateFile(databaseFile))
	if err == nil && (state.Bindings[Role] != "" || options.DatabaseURL != "" || missing == nil) {
		_, err = s.open(ctx)
	}
	if errors.Is(err, store.ErrUnavailable) && options.DatabaseURL != "" {
		options.Log.WarnContext(ctx, "work items and lanes answer 503 until their database can be used", "error", err)
		return s, nil
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close waits for the calls that have started.
func (s *Service) Close() error {
	s.end()
	s.opening.Lock()
	defer s.opening.Unlock()
	s.sweeping.Wait()
	if opened := s.store.Swap(nil); opened != nil {
		return opened.Close()
	}
	return nil
}

// Rotate seals a root's database under a new key, and returns the number of rows.
func Rotate(ctx context.Context, options Options) (int, error) {
	state, err := options.Cluster.State(ctx)
	if err != nil {
		return 0, err
	}
	if state.Bindings[Role] == "" {
		return 0, fault.Conflict("this root has no %s yet, so there is no key to rotate", Role)
	}
	where, err := options.forStore(ctx)
	if err != nil {
		return 0, err
	}
	rows, err := store.Rotate(ctx, where)
	if err != nil {
		return 0, fmt.Errorf("rotate the key of the %s: %w", Role, err)
	}
	return rows, nil
}

// stateFile returns "" if there is no state directory: none was named, and the root is not local.
func (o Options) stateFile(name string) string {
	dir := cmp.Or(o.StateDir, o.Cluster.Store.Location("state"))
	if strings.Contains(dir, "://") {
		return ""
	}
	return filepath.Join(dir, name)
}

func (o Options) forStore(ctx context.Context) (store.Options, error) {
	keys := cmp.Or(o.KeyFile, o.stateFile(keyFile))
	if o.DatabaseURL == "" && o.stateFile(databaseFile) == "" || o.Keys == "" && keys == "" {
		return store.Options{}, fault.Unavailable("on this root, work items and lanes need --state-dir, or GRAPHKEEP_COORDINATION_DATABASE_URL with GRAPHKEEP_COORDINATION_KEY")
	}
	where := store.Options{Database: store.SQLite(o.stateFile(databaseFile)), Ring: seal.File(keys), Now: o.Now}
	where.Admit = func(id string) error { return o.Cluster.Bind(ctx, Role, id, false) }
	if o.DatabaseURL != "" {
		where.Database = store.PostgreSQL(o.DatabaseURL)
	}
	if o.Keys != "" {
		where.Ring = seal.Setting{Name: "GRAPHKEEP_COORDINATION_KEY", Text: o.Keys}
	}
	return where, nil
}

func (s *Service) open(ctx context.Context) (*store.Store, error) {
	if opened := s.store.Load(); opened != nil {
		return opened, nil
	}
	attempt := s.attempts.DoChan("", func() (any, error) {
		// The attempt is not only this caller's, so only the end of the service cuts it short.
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		stop := context.AfterFunc(s.life, cancel)
		defer stop()
		return s.openStore(shared)
	})
	select {
	case result := <-attempt:
		return result.Val.(*store.Store), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Service) openStore(ctx context.Context) (*store.Store, error) {
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.life.Err() != nil {
		return nil, store.ErrClosed
	}
	if opened := s.store.Load(); opened != nil {
		return opened, nil
	}
	where, err := s.options.forStore(ctx)
	if err != nil {
		return nil, err
	}
	opened, err := store.Open(ctx, where)
	if err != nil {
		return nil, fmt.Errorf("open the %s: %w", Role, err)
	}
	s.store.Store(opened)
	s.sweeping.Go(func() { s.keepSwept(opened) })
	return opened, nil
}

func (s *Service) keepSwept(opened *store.Store) {
	for s.life.Err() == nil {
		if err := s.sweep(s.life, opened); err != nil && s.life.Err() == nil {
			s.options.Log.Warn("old coordination state was not deleted, and will be tried again", "error", err)
		}
		select {
		case <-s.life.Done():
		case <-time.After(sweepInterval):
		}
	}
}

// sweep deletes the rows of deleted graphs, and old replays.
func (s *Service) sweep(ctx context.Context, opened *store.Store) error {
	// In this order, a graph that has rows and is not in the state cannot be a new one.
	graphs, err := opened.Graphs(ctx)
	if err != nil {
		return err
	}
	state, err := s.options.Cluster.State(ctx)
	if err != nil {
		return err
	}
	living := slices.Collect(maps.Values(state.Graphs))
	for _, g := range graphs {
		if g.Ledger == state.Ledger && !slices.Contains(living, g.Lifetime) {
			err = errors.Join(err, opened.Drop(ctx, g))
		}
	}
	return errors.Join(err, opened.ExpireReplays(ctx))
}
