package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// session is one connection. Its first error sticks: from then on it reads
// nothing and writes nothing, and whoever began the transaction ends it.
type session struct {
	conn *sql.Conn
	// statements is nil if none may be prepared.
	statements map[string]*sql.Stmt
	timeout    time.Duration

	ctx context.Context
	err error
	// writes counts the statements that may have changed something.
	writes int
}

func (s *session) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// discard closes the connection, which ends its transaction without a commit.
func (s *session) discard() {
	for _, statement := range s.statements {
		_ = statement.Close()
	}
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
}

// bounded is the context of one statement.
func (s *session) bounded() (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return s.ctx, func() {}
	}
	return context.WithTimeout(s.ctx, s.timeout)
}

// script runs statements that take no arguments.
func (s *session) script(text string) {
	ctx, cancel := s.bounded()
	defer cancel()
	if s.err == nil {
		_, s.err = s.conn.ExecContext(ctx, text)
	}
}

// statement is a query that can be run on the connection.
type statement interface {
	ExecContext(ctx context.Context, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, args ...any) (*sql.Rows, error)
}

// unprepared is a statement that sends its text each time.
type unprepared struct {
	conn  *sql.Conn
	query string
}

func (u unprepared) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return u.conn.ExecContext(ctx, u.query, args...)
}

func (u unprepared) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return u.conn.QueryContext(ctx, u.query, args...)
}

func (s *session) statement(ctx context.Context, query string) statement {
	if s.statements == nil {
		return unprepared{s.conn, query}
	}
	if s.err == nil && s.statements[query] == nil {
		var prepared *sql.Stmt
		prepared, s.err = s.conn.PrepareContext(ctx, query)
		if s.err == nil {
			s.statements[query] = prepared
		}
	}
	return s.statements[query]
}

// exec returns the number of rows changed.
func (s *session) exec(query string, args ...any) (changed int64) {
	ctx, cancel := s.bounded()
	defer cancel()
	s.writes++
	if statement := s.statement(ctx, query); s.err == nil {
		var result sql.Result
		if result, s.err = statement.ExecContext(ctx, args...); s.err == nil {
			changed, s.err = result.RowsAffected()
		}
	}
	return changed
}

// rows scans each row into the destinations and calls visit, which must not use the connection.
func (s *session) rows(query string, args []any, visit func(), into ...any) {
	ctx, cancel := s.bounded()
	defer cancel()
	statement := s.statement(ctx, query)
	if s.err != nil {
		return
	}
	rows, err := statement.QueryContext(ctx, args...)
	if s.fail(err); err != nil {
		return
	}
	defer func() { s.fail(rows.Close()) }()
	for s.err == nil && rows.Next() {
		if s.err = rows.Scan(into...); s.err == nil {
			visit()
		}
	}
	s.fail(rows.Err())
}

// row reports whether the query found a row.
func (s *session) row(query string, args []any, into ...any) (found bool) {
	s.rows(query, args, func() { found = true }, into...)
	return found
}

func (s *session) encode(value any) []byte {
	data, err := json.Marshal(value)
	s.fail(err)
	return data
}

// decode drops the library's error, which could quote a private value.
func (s *session) decode(data []byte, into any) {
	if s.err == nil && json.Unmarshal(data, into) != nil {
		s.fail(fault.Internal(storage.ErrDamaged, "a row of the coordination database cannot be read"))
	}
}
