package store

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// firstMetaTable is gk_meta as the first release makes it, at each start.
const firstMetaTable = `CREATE TABLE IF NOT EXISTS gk_meta (id TEXT NOT NULL, version BIGINT NOT NULL, key_check BYTEA)`

// schema is an empty place for tables, as its owner sees it.
type schema struct {
	t             *testing.T
	address, name string
	db            *sql.DB
}

func newSchema(t *testing.T, server *testkit.Postgres) schema {
	s := schema{t: t, address: server.NewDatabase(t)}
	var err error
	s.db, err = sql.Open("pgx", s.address)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.db.Close()) })
	require.NoError(t, s.db.QueryRowContext(t.Context(), "SELECT current_schema()").Scan(&s.name))
	return s
}

// run replaces each @ with the schema's name, which is also that of its guest role and its publication.
func (s schema) run(script string) {
	_, err := s.db.ExecContext(s.t.Context(), strings.ReplaceAll(script, "@", s.name))
	require.NoError(s.t, err)
}

// guest is the database for a new role that may use the owner's later tables, and create nothing.
func (s schema) guest() Database {
	s.run(`CREATE ROLE @ LOGIN; GRANT USAGE ON SCHEMA @ TO @;
		ALTER DEFAULT PRIVILEGES IN SCHEMA @ GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO @`)
	return PostgreSQL(strings.Replace(s.address, "test@", s.name+"@", 1))
}

// fillAsFirstRelease makes the tables as the first release did.
func (s schema) fillAsFirstRelease() {
	s.run(firstMetaTable + ";" + migrations[0] + "INSERT INTO gk_meta VALUES ('first', 1)")
}

func (s schema) unkeyedTables() (count int) {
	const query = `SELECT count(*) FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)`
	require.NoError(s.t, s.db.QueryRowContext(s.t.Context(), query).Scan(&count))
	return count
}

var postgresCases = map[string]func(*testing.T, *testkit.Postgres){
	"a second start behind PgBouncer finds what the first wrote": func(t *testing.T, server *testkit.Postgres) {
		database := PostgreSQL(server.NewPooledDatabase(t))
		// The first stays open: like a process that was killed, it takes nothing off the server's connection.
		require.NoError(t, do(t, opened(t, database), func(tx *Tx) { put(tx, "a") }))
		require.True(t, has(t, opened(t, database), "a"))
	},
	"a role without CREATE uses the tables, once they are made": func(t *testing.T, server *testkit.Postgres) {
		s := newSchema(t, server)
		guest := s.guest()
		_, err := Open(t.Context(), options(guest))
		require.ErrorIs(t, err, ErrUnavailable)
		require.Contains(t, fault.Public(Unusable(err)).Message, "needs CREATE on its schema")

		owner := opened(t, PostgreSQL(s.address))
		require.NoError(t, do(t, opened(t, guest), func(tx *Tx) { put(tx, "a") }))
		require.True(t, has(t, owner, "a"))
	},
	"tables that are published for replication can be made": func(t *testing.T, server *testkit.Postgres) {
		s := newSchema(t, server)
		s.run("CREATE PUBLICATION @ FOR TABLES IN SCHEMA @")
		opened(t, PostgreSQL(s.address))
		require.Zero(t, s.unkeyedTables())
	},
	"the first release's database gains its key when it can": func(t *testing.T, server *testkit.Postgres) {
		s := newSchema(t, server)
		guest := s.guest()
		s.fillAsFirstRelease()
		early := opened(t, guest)
		require.NoError(t, do(t, early, func(tx *Tx) { put(tx, "a") }))
		require.Equal(t, 1, s.unkeyedTables(), "only the owner can add it")

		backup, err := s.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = backup.ExecContext(t.Context(), "LOCK TABLE gk_meta IN ACCESS SHARE MODE")
		require.NoError(t, err)
		opened(t, PostgreSQL(s.address))
		require.NoError(t, backup.Rollback())
		require.Equal(t, 1, s.unkeyedTables(), "a start does not wait for a backup")

		owner := opened(t, PostgreSQL(s.address))
		require.Zero(t, s.unkeyedTables())
		require.Equal(t, "first", owner.id)
		require.True(t, has(t, owner, "a"))
		require.True(t, has(t, early, "a"))
	},
}
