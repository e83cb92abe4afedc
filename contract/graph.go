package contract

import "time"

// GraphList names the graphs on which the actor holds any action.
type GraphList struct {
	Graphs []GraphInfo `json:"graphs"`
}

// GraphInfo identifies one graph.
type GraphInfo struct {
	GraphID string `json:"graph_id"`
	// Attached marks an outside catalog, which has tables and operations, and no commits or rows of its own.
	Attached bool `json:"attached,omitzero"`
}

// Status describes a graph's tables at the head of main.
type Status struct {
	Graph  string `json:"graph"`
	Commit string `json:"commit"`
	// Version counts the commits before this one. An attached catalog has none.
	Version *uint64       `json:"version,omitzero"`
	Tables  []TableStatus `json:"tables"`
}

// TableStatus describes one table.
type TableStatus struct {
	TypeKey       string `json:"type_key"`
	Rows          uint64 `json:"rows"`
	Fragments     uint64 `json:"fragments"`
	DeletedRows   uint64 `json:"deleted_rows"`
	Bytes         uint64 `json:"bytes"`
	UnindexedRows uint64 `json:"unindexed_rows"`
	NeedsOptimize bool   `json:"needs_optimize"`
	// RowsUpperBound says that equality deletes take an unknown number of Rows, and DeletedRows lacks those.
	RowsUpperBound bool `json:"rows_upper_bound,omitzero"`
	// MetadataLocation is set on a direct target only.
	MetadataLocation string `json:"metadata_location,omitzero"`
	// Detail says why a table of an attached catalog could not be read. Its counts are then 0.
	Detail string `json:"detail,omitzero"`
}

// Commit is one entry of main's history. The first commit's Parent is null.
type Commit struct {
	Commit      string    `json:"commit"`
	Parent      *string   `json:"parent"`
	Actor       string    `json:"actor"`
	CreatedAt   time.Time `json:"created_at"`
	Kind        string    `json:"kind"`
	OperationID string    `json:"operation_id,omitzero"`
	Nonce       string    `json:"nonce,omitzero"`
	// Changed is not known for the oldest commit that a cleanup has left.
	Changed *ChangedTables `json:"changed,omitzero"`
}

// ChangedTables counts the tables that a commit added, changed or dropped, and has the first 20 keys.
type ChangedTables struct {
	Count  uint64   `json:"count"`
	Tables []string `json:"tables"`
}

// LogQuery chooses a page of commits.
type LogQuery struct {
	// Cursor is the next_cursor of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit, if not 0, is the most commits to list.
	Limit uint64 `json:"limit,omitzero"`
}

// CommitList holds main's retained commits, newest first.
type CommitList struct {
	Commits []Commit `json:"commits"`
	// NextCursor is set if older commits follow.
	NextCursor string `json:"next_cursor,omitzero"`
}

// DeleteRequest names rows to delete.
type DeleteRequest struct {
	Table string   `json:"table"`
	IDs   []string `json:"ids"`
}

// DeleteResult counts the rows that existed. Commit is unset if none did.
type DeleteResult struct {
	Graph   string `json:"graph"`
	Deleted uint64 `json:"deleted"`
	Commit  string `json:"commit,omitzero"`
}

// ExportRequest selects what to export: by default every graph table at the head.
type ExportRequest struct {
	// At is a commit, or an RFC 3339 time.
	At     string   `json:"at,omitzero"`
	Tables []string `json:"tables,omitzero" rule:"nullable"`
}

// GetRequest names one row.
type GetRequest struct {
	Table string `json:"table"`
	ID    string `json:"id"`
	// At is a commit, or an RFC 3339 time. The default is the head.
	At string `json:"at,omitzero"`
}

// Direction says which end of an edge a node is on.
type Direction string

// DirectionOut follows edges from the node; DirectionIn follows them to it.
const (
	DirectionOut Direction = "out"
	DirectionIn  Direction = "in"
)

// NeighborsRequest asks for the far ends of a node's edges. Direction defaults to out.
type NeighborsRequest struct {
	Table     string    `json:"table"`
	ID        string    `json:"id"`
	Direction Direction `json:"direction,omitzero"`
	// At is a commit, or an RFC 3339 time. The default is the head.
	At string `json:"at,omitzero"`
}

// Neighbors holds one id for each edge, sorted.
type Neighbors struct {
	IDs []string `json:"ids"`
}

// RollbackRequest names the commit whose rows come back, in every table or only in some.
type RollbackRequest struct {
	// To is a commit, or an RFC 3339 time.
	To     string   `json:"to" rule:"nonblank"`
	Tables []string `json:"tables,omitzero" rule:"nullable"`
}

// RollbackResult names the tables that changed. Commit is unset if none did.
type RollbackResult struct {
	Graph  string   `json:"graph"`
	To     string   `json:"to"`
	Tables []string `json:"tables"`
	Commit string   `json:"commit,omitzero"`
}

// GraphSchema holds a graph's node types, and then its edge types.
type GraphSchema struct {
	Types []TypeDeclaration `json:"types"`
}

// TypeDeclaration is one node or edge type. Only an edge type has From and To.
type TypeDeclaration struct {
	TypeKey    string                `json:"type_key"`
	From       string                `json:"from,omitzero"`
	To         string                `json:"to,omitzero"`
	Index      bool                  `json:"index"`
	Properties []PropertyDeclaration `json:"properties"`
}

// PropertyDeclaration is one property, with its type as a schema file spells it.
type PropertyDeclaration struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Health is the answer of the liveness and readiness routes.
type Health struct {
	Status string `json:"status"`
}
