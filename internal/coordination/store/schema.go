package store

import (
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// metaTable has one row, and keeps these columns in every version.
const metaTable = `CREATE TABLE gk_meta (id TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, key_check BYTEA)`

// migrations[n] takes the database from version n to n+1. A released one is never edited.
//
// graph is a lifetime. Callers' text is BYTEA, so that it may hold any character and sorts
// by its bytes; where it has no bound on its length, the column holds its digest.
var migrations = []string{`
CREATE TABLE gk_graphs (graph TEXT PRIMARY KEY, ledger TEXT NOT NULL, submitted BIGINT NOT NULL);

CREATE TABLE gk_tenants (
	graph TEXT NOT NULL, id BYTEA NOT NULL, unfinished BIGINT NOT NULL, in_flight BIGINT NOT NULL,
	PRIMARY KEY (graph, id));

CREATE TABLE gk_items (
	graph TEXT NOT NULL, id BYTEA NOT NULL, tenant BYTEA NOT NULL, queue BYTEA NOT NULL,
	priority BIGINT NOT NULL, deadline DOUBLE PRECISION NOT NULL, created_at BIGINT NOT NULL,
	claimable BIGINT NOT NULL, due_at BIGINT, body BYTEA NOT NULL,
	PRIMARY KEY (graph, id));
CREATE INDEX gk_items_by_rank ON gk_items (tenant, priority, deadline, created_at, id) WHERE claimable = 1;
CREATE INDEX gk_items_by_queue ON gk_items (queue, priority, deadline, created_at, id) WHERE claimable = 1;
CREATE INDEX gk_items_by_due ON gk_items (tenant, due_at) WHERE due_at IS NOT NULL;

CREATE TABLE gk_specs (
	graph TEXT NOT NULL, id BYTEA NOT NULL, offer BYTEA NOT NULL, sealed BYTEA NOT NULL,
	PRIMARY KEY (graph, id));

CREATE TABLE gk_waits (
	graph TEXT NOT NULL, id BYTEA NOT NULL, child BYTEA NOT NULL,
	PRIMARY KEY (graph, id, child));

CREATE TABLE gk_holds (
	graph TEXT NOT NULL, id BYTEA NOT NULL, tenant BYTEA NOT NULL, lane BYTEA NOT NULL,
	item BYTEA NOT NULL, attempt BIGINT NOT NULL,
	lane_key BYTEA UNIQUE, branch_key BYTEA UNIQUE, place_key BYTEA UNIQUE, sealed BYTEA NOT NULL,
	PRIMARY KEY (graph, id), UNIQUE (graph, item, attempt));
CREATE INDEX gk_holds_by_tenant ON gk_holds (tenant, id);
CREATE INDEX gk_holds_by_lane ON gk_holds (tenant, lane, id);
CREATE INDEX gk_holds_by_item ON gk_holds (tenant, item, id);

CREATE TABLE gk_usage (
	graph TEXT NOT NULL, id BYTEA NOT NULL, tenant BYTEA NOT NULL, scope BIGINT NOT NULL,
	holds BIGINT NOT NULL, predicted BIGINT NOT NULL, observed BIGINT NOT NULL, retained BIGINT NOT NULL,
	changes BIGINT NOT NULL,
	PRIMARY KEY (graph, id));
CREATE INDEX gk_usage_by_tenant ON gk_usage (tenant);

CREATE TABLE gk_policies (graph TEXT NOT NULL, id BYTEA NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (graph, id));

CREATE TABLE gk_replays (
	graph TEXT NOT NULL, id BYTEA NOT NULL, expires_at BIGINT, sealed BYTEA NOT NULL,
	PRIMARY KEY (graph, id));
CREATE INDEX gk_replays_by_expiry ON gk_replays (expires_at) WHERE expires_at IS NOT NULL;
`}

// The tables whose rows have a graph and an id, and those among them with a sealed column.
var (
	graphTables  = []string{"gk_tenants", "gk_items", specsTable, "gk_waits", holdsTable, "gk_usage", "gk_policies", replaysTable}
	sealedTables = []string{specsTable, holdsTable, replaysTable}
)

const (
	specsTable   = "gk_specs"
	holdsTable   = "gk_holds"
	replaysTable = "gk_replays"
)

// The version covers the JSON in the rows too.
var format = storage.Format[struct{}]{Name: "coordination database", Version: len(migrations)}

// migrate brings the database to this release's version, and returns its id.
func (s *session) migrate(database Database) (id string) {
	if !s.row(database.hasMeta, nil, new(int)) {
		s.script(metaTable)
	}
	var version int
	if !s.row("SELECT id, version FROM gk_meta", nil, &id, &version) {
		id = graph.NewID()
		s.exec("INSERT INTO gk_meta (id, version) VALUES ($1, 0)", id)
	}
	if version > format.Version {
		s.fail(format.Newer(version))
	}
	if database.keyMeta != "" {
		s.script(database.keyMeta)
	}
	for ; version < format.Version; version++ {
		s.script(migrations[version])
		s.exec("UPDATE gk_meta SET version = $1", version+1)
	}
	return id
}
