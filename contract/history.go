package contract

// HistoryQuery chooses a page of a graph's ended operations.
type HistoryQuery struct {
	// Table keeps the operations whose outcome lists a table with this key or name, or that this pattern matches.
	Table string         `json:"table,omitzero"`
	Kind  OperationKind  `json:"kind,omitzero"`
	State OperationState `json:"state,omitzero"`
	// Cursor is the next_cursor of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit is 50 if it is 0, and 200 at most.
	Limit uint64 `json:"limit,omitzero"`
}

// HistoryPage holds ended operations, the last accepted first.
type HistoryPage struct {
	Operations []Operation `json:"operations"`
	// NextCursor is set if more may follow. A page may be short, or empty, and still have one.
	NextCursor string `json:"next_cursor,omitzero"`
}
