package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// ErrWrongKey means that the ring lacks the key under which the database is sealed.
var ErrWrongKey = fault.Condition("it is encrypted under a key that this process does not have")

// unlock finds the key that check identifies. A database without one gets the ring's newest.
func (s *Store) unlock(t *session, check []byte) error {
	if s.box != nil && bytes.Equal(s.box.Check(), check) {
		return nil
	}
	ring := s.options.Ring
	keys, err := ring.Keys()
	if err == nil && len(keys) == 0 && check == nil {
		keys = make([]seal.Key, 1)
		keys[0], err = ring.Add()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", ring, err)
	}
	if check == nil {
		s.box = seal.NewBox(keys[0], s.id)
		t.exec("UPDATE gk_meta SET key_check = $1", s.box.Check())
		return nil
	}
	for _, key := range keys {
		if box := seal.NewBox(key, s.id); bytes.Equal(box.Check(), check) {
			s.box = box
			return nil
		}
	}
	return fmt.Errorf("%w: put that key in %s", ErrWrongKey, ring)
}

// Rotate seals the whole database under the ring's first key, in one transaction, and returns
// the number of rows. If that key is in use already, it adds a new one to the ring first.
func Rotate(ctx context.Context, options Options) (rows int, err error) {
	s, err := open(ctx, options)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	err = s.transact(ctx, func(t *session) {
		if s.enter(t); t.err != nil {
			return
		}
		next, err := s.nextBox()
		if err != nil {
			t.fail(fmt.Errorf("%s: %w", options.Ring, err))
			return
		}
		t.exec("DELETE FROM gk_usage WHERE scope = $1", int64(privateScope))
		for _, table := range sealedTables {
			rows += reseal(t, table, s.box, next)
		}
		t.exec("UPDATE gk_meta SET key_check = $1", next.Check())
	})
	if err != nil {
		return 0, err
	}
	if _, err := s.session.conn.ExecContext(ctx, options.Database.scrub); err != nil {
		return rows, fmt.Errorf("the key was changed, but copies under the old one may remain in free space: %w", err)
	}
	return rows, nil
}

func (s *Store) nextBox() (*seal.Box, error) {
	keys, err := s.options.Ring.Keys()
	if err != nil {
		return nil, err
	}
	if len(keys) > 0 {
		if first := seal.NewBox(keys[0], s.id); !bytes.Equal(first.Check(), s.box.Check()) {
			return first, nil
		}
	}
	key, err := s.options.Ring.Add()
	return seal.NewBox(key, s.id), err
}

// reseal moves a table from one key to another, a page of rows at a time.
func reseal(t *session, table string, from, to *seal.Box) (count int) {
	type sealedRow struct {
		graph      string
		id, sealed []byte
	}
	for row := (sealedRow{id: []byte{}}); ; {
		var page []sealedRow
		t.rows("SELECT graph, id, sealed FROM "+table+" WHERE (graph, id) > ($1, $2) ORDER BY graph, id LIMIT 100",
			[]any{row.graph, row.id}, func() { page = append(page, row) }, &row.graph, &row.id, &row.sealed)
		if len(page) == 0 {
			return count
		}
		for _, row := range page {
			tx := &Tx{session: t, box: from, graph: Graph{Lifetime: row.graph}}
			value := tx.unseal(table, row.id, row.sealed)
			tx.box = to
			tx.exec("UPDATE "+table+" SET sealed = $1 WHERE graph = $2 AND id = $3", tx.seal(table, row.id, value), row.graph, row.id)
			if table == holdsTable {
				tx.rehash(value)
			}
		}
		count += len(page)
	}
}

func (tx *Tx) seal(table string, id, value []byte) []byte {
	return tx.box.Seal(value, table, tx.graph.Lifetime, string(id))
}

func (tx *Tx) unseal(table string, id, sealed []byte) []byte {
	value, err := tx.box.Open(sealed, table, tx.graph.Lifetime, string(id))
	if err != nil {
		tx.fail(fault.Internal(err, "a row of the coordination database cannot be decrypted"))
	}
	return value
}

// sealed reads a row of one of the sealedTables, and reports whether there is one.
func (tx *Tx) sealed(table string, id []byte, into any) bool {
	var sealed []byte
	if !tx.row("SELECT sealed FROM "+table+" WHERE graph = $1 AND id = $2", []any{tx.graph.Lifetime, id}, &sealed) {
		return false
	}
	tx.decode(tx.unseal(table, id, sealed), into)
	return tx.err == nil
}

// name is the digest of texts within this graph, so an index on it needs no graph column.
func (tx *Tx) name(parts ...string) []byte {
	return seal.Digest(append([]string{tx.graph.Lifetime}, parts...)...)
}
