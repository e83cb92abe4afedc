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
	Graph  string        `json:"graph"`
	Commit string        `json:"commit"`
	Tables []TableStatus `json:"tables"`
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

// LoadMode says what a load does with rows that exist.
type LoadMode string

// The load modes.
const (
	LoadAppend    LoadMode = "append"    // refuse an id that exists
	LoadMerge     LoadMode = "merge"     // replace the whole row
	LoadOverwrite LoadMode = "overwrite" // replace the tables named in the input
)

// LoadResult is what a load committed. Commit is the last one, and unset for empty input.
type LoadResult struct {
	Graph   string `json:"graph"`
	Rows    uint64 `json:"rows"`
	Commits uint64 `json:"commits"`
	Commit  string `json:"commit,omitzero"`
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
	At     string   `json:"at,omitzero"`
	Tables []string `json:"tables,omitzero" rule:"nullable"`
}

// GetRequest names one row.
type GetRequest struct {
	Table string `json:"table"`
	ID    string `json:"id"`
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
}

// Neighbors holds one id for each edge, sorted.
type Neighbors struct {
	IDs []string `json:"ids"`
}

// Health is the answer of the liveness and readiness routes.
type Health struct {
	Status string `json:"status"`
}
