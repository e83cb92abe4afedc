// Package store keeps work items and lane holds in SQLite or PostgreSQL.
//
// Calls run one after another, under a lock on the whole database. Those that
// arrive while a transaction runs share the next one, and with it one flush to
// disk. None is answered before its transaction has committed.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// maxGroup bounds the calls in one transaction, and so the time for which one process holds the lock.
const maxGroup = 64

// Options says where a store is and how to read it.
type Options struct {
	Database Database
	Ring     seal.Ring
	// Admit is shown the database's id before any key is tried or made, and may refuse it.
	Admit func(id string) error
	// Now replaces the database's clock, if it is set.
	Now func() time.Time
}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	options Options
	id      string
	db      *sql.DB

	calls   chan *call
	closing chan struct{}
	running sync.WaitGroup

	// Only the goroutine that runs the calls uses these.
	session *session
	box     *seal.Box
}

// Graph is one lifetime of a graph, in the cluster with the ledger id.
type Graph struct{ Ledger, Lifetime string }

// Tx is one call's view of one graph. Its methods return no error: after a
// failure they return zero values, and the call fails whatever it returns.
type Tx struct {
	*session
	box   *seal.Box
	graph Graph
	// Now is the time of the call, in Unix milliseconds.
	Now uint64
}

type call struct {
	ctx   context.Context
	graph Graph
	run   func(*Tx) error

	err   error
	wrote bool
	done  chan struct{}
}

// ErrUnavailable means that Open did not get as far as the database's id: its server is down, or turned it away.
var ErrUnavailable = errors.New("it is not available")

// Open migrates the database and finds its key, making one if both are new.
func Open(ctx context.Context, options Options) (*Store, error) {
	s, err := open(ctx, options)
	if err == nil {
		s.running.Go(s.serve)
	}
	return s, err
}

func open(ctx context.Context, options Options) (_ *Store, err error) {
	s := &Store{options: options, calls: make(chan *call), closing: make(chan struct{})}
	if s.db, err = options.Database.open(); err != nil {
		return nil, err
	}
	err = s.transact(ctx, func(t *session) { s.id = t.migrate(options.Database) })
	if err != nil && !errors.Is(err, storage.ErrNewerFormat) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if err == nil && options.Admit != nil {
		err = options.Admit(s.id)
	}
	if err == nil {
		err = s.transact(ctx, func(t *session) { s.enter(t) })
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close waits for the calls that have started. Later ones are refused.
func (s *Store) Close() error {
	close(s.closing)
	s.running.Wait()
	s.disconnect()
	return s.db.Close()
}

// ErrClosed refuses a call that comes after Close.
var ErrClosed = fault.Unavailable("the server is shutting down")

// Do runs one atomic call, which is durable if Do returns nil and leaves nothing if run
// fails. run is repeated if a call beside it fails, so it must have no other effect.
func (s *Store) Do(ctx context.Context, graph Graph, run func(*Tx) error) error {
	c := &call{ctx: ctx, graph: graph, run: run, done: make(chan struct{})}
	select {
	case s.calls <- c:
		<-c.done
		return c.err
	case <-s.closing:
		return ErrClosed
	case <-ctx.Done():
		return Unusable(ctx.Err())
	}
}

func (s *Store) serve() {
	for {
		select {
		case first := <-s.calls:
			group := s.gather(first)
			for rest := slices.Clone(group); len(rest) > 0; {
				rest = s.attempt(rest)
			}
			for _, c := range group {
				close(c.done)
			}
		case <-s.closing:
			return
		}
	}
}

func (s *Store) gather(first *call) []*call {
	group := []*call{first}
	for len(group) < maxGroup {
		select {
		case c := <-s.calls:
			group = append(group, c)
		default:
			return group
		}
	}
	return group
}

// attempt runs the calls in one transaction, and returns those that must run again. A call that
// fails without having written spoils nothing. Any other takes the transaction down with it.
func (s *Store) attempt(group []*call) (again []*call) {
	spoiler := -1
	err := s.transact(context.Background(), func(t *session) {
		now := s.enter(t)
		for i := 0; i < len(group) && t.err == nil; i++ {
			if group[i].apply(&Tx{t, s.box, group[i].graph, now}); t.err != nil {
				spoiler = i
			}
		}
	})
	if spoiler >= 0 {
		group[spoiler].err = Unusable(err)
		return slices.Delete(group, spoiler, spoiler+1)
	}
	for _, c := range group {
		// Even a refusal is withdrawn: it may rest on a write that was lost.
		if errors.Is(err, errCommit) && c.wrote {
			c.err = fault.Because(fault.Unknown("the coordination database did not confirm the call; send it again with the same idempotency key"), err)
		} else if err != nil {
			c.err = Unusable(err)
		}
	}
	return nil
}

func (c *call) apply(tx *Tx) {
	defer func() {
		if cause := recover(); cause != nil {
			tx.fail(fault.Internal(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()), "an internal error occurred"))
		}
	}()
	before := tx.writes
	if c.err = c.ctx.Err(); c.err == nil {
		c.err = c.run(tx)
	}
	if c.wrote = tx.writes != before; c.wrote && c.err != nil {
		tx.fail(c.err)
	}
}

// Unusable describes a failure that changed nothing, unless it has a public description already.
func Unusable(err error) error {
	if _, public := errors.AsType[*contract.Error](err); public {
		return err
	}
	return fault.Because(fault.Unavailable("the coordination database cannot be used"), err)
}

// errCommit marks the one failure whose effect is unknown.
var errCommit = errors.New("commit")

func (s *Store) transact(ctx context.Context, run func(*session)) error {
	// A connection that was idle may have been closed from the other end.
	stale := s.session != nil
	err := s.begin(ctx)
	if err != nil && stale {
		err = s.begin(ctx)
	}
	if err != nil {
		return err
	}
	t := s.session
	if run(t); t.err == nil {
		if t.script("COMMIT"); t.err != nil {
			t.err = fmt.Errorf("%w: %w", errCommit, t.err)
		}
	}
	if err = t.err; err != nil {
		s.disconnect()
	}
	return explained(err)
}

func (s *Store) begin(ctx context.Context) error {
	if s.session == nil {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return err
		}
		s.session = &session{conn: conn, timeout: s.options.Database.timeout}
		if s.options.Database.prepares {
			s.session.statements = map[string]*sql.Stmt{}
		}
	}
	s.session.ctx = ctx
	s.session.script(s.options.Database.begin)
	err := s.session.err
	if err != nil {
		s.disconnect()
	}
	return err
}

func (s *Store) disconnect() {
	if s.session != nil {
		s.session.discard()
		s.session = nil
	}
}

// enter follows a migration or a change of key by another process, and reads the clock.
func (s *Store) enter(t *session) (now uint64) {
	var version int
	var check []byte
	t.row("SELECT version, key_check, "+s.options.Database.clock+" FROM gk_meta", nil, &version, &check, &now)
	if version > format.Version {
		t.fail(format.Newer(version))
	}
	if t.err == nil {
		t.fail(s.unlock(t, check))
	}
	if s.options.Now != nil {
		return uint64(s.options.Now().UnixMilli())
	}
	return now
}
