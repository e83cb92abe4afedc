package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Database is a place to keep coordination state. It holds all that differs
// between SQLite and PostgreSQL: every other statement suits both.
type Database struct {
	open func() (*sql.DB, error)
	// begin starts a transaction that excludes all others, in any process.
	begin string
	// prepares is set if a statement may be prepared once for a connection. Behind a pooler
	// it may not: each transaction can run on another connection to the server.
	prepares bool
	// hasMeta finds a row if gk_meta exists. Asking takes no right to create tables.
	hasMeta string
	// keyMeta adds the primary key that gk_meta lacks if the first release made it.
	keyMeta string
	// clock is the database's time in Unix milliseconds: one clock for all front ends.
	clock string
	// scrub drops the copies of replaced rows from the files.
	scrub string
	// timeout bounds the wait for one statement that crosses a network. A transaction
	// has no bound: one that must retire thousands of leases would never get through.
	timeout time.Duration
}

const errNoPrivilege fault.Condition = "the database role lacks a privilege; it needs CREATE on its schema to " +
	"make the tables, and from then on SELECT, INSERT, UPDATE and DELETE on them"

// explained gives an error of the database the cause that a caller may be told, if it has one.
func explained(err error) error {
	const insufficientPrivilege = "42501"
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == insufficientPrivilege {
		return fmt.Errorf("%w: %w", errNoPrivilege, err)
	}
	return err
}

// SQLite is the database in a file, which is made if it is missing.
func SQLite(file string) Database {
	return Database{
		open: func() (*sql.DB, error) {
			file, err := filepath.Abs(file)
			if err == nil {
				err = seal.MakeDirectory(filepath.Dir(file))
			}
			if err != nil {
				return nil, err
			}
			pragmas := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(wal)", "synchronous(full)", "fullfsync(on)", "cache_size(-32768)"}}
			return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: pragmas.Encode()}).String())
		},
		begin:    "BEGIN IMMEDIATE",
		prepares: true,
		hasMeta:  "SELECT 1 FROM sqlite_schema WHERE name = 'gk_meta'",
		clock:    "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
		scrub:    "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)",
	}
}

// PostgreSQL is the database at a connection URL.
func PostgreSQL(address string) Database {
	return Database{
		open: func() (*sql.DB, error) {
			config, err := pgx.ParseConfig(address)
			if err != nil {
				// The library's error quotes the address, which may hold a password.
				return nil, errors.New("its address is not usable; expected postgres://user:password@host:port/database, and readable files for any certificates")
			}
			if config.ConnectTimeout == 0 {
				config.ConnectTimeout = 10 * time.Second
			}
			if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
				config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
			}
			return stdlib.OpenDB(*config), nil
		},
		// Each statement after the lock must see the last holder's commit, hence the isolation level.
		// A front end that freezes with the lock loses its session before the others give up waiting.
		begin: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SET LOCAL idle_in_transaction_session_timeout = '5s';
			SET LOCAL lock_timeout = '10s';
			SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
			SELECT pg_advisory_xact_lock(hashtext('graphkeep'), hashtext(current_schema()))`,
		hasMeta: "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'gk_meta'",
		// Only logical replication needs the key, so it waits for a start by the table's owner with no backup running.
		keyMeta: `DO $$ BEGIN
			IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = 'gk_meta'::regclass AND indisprimary) THEN
				LOCK TABLE gk_meta NOWAIT;
				ALTER TABLE gk_meta ADD PRIMARY KEY (id);
			END IF;
			EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN NULL;
			END $$`,
		clock:   "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)",
		scrub:   "VACUUM gk_specs, gk_holds, gk_replays, gk_usage",
		timeout: 30 * time.Second,
	}
}
