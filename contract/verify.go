package contract

// VerifyRequest asks for a check of the tables at the head: by default all of them.
type VerifyRequest struct {
	Tables []string `json:"tables,omitzero" rule:"nullable"`
	// Deep also reads the data, and checks checksums, bounds and counts against it.
	Deep bool `json:"deep,omitzero"`
}

// Verification is what a check of Commit found. It is Sound if no table has a fault.
type Verification struct {
	Graph  string              `json:"graph"`
	Commit string              `json:"commit"`
	Deep   bool                `json:"deep"`
	Sound  bool                `json:"sound"`
	Tables []TableVerification `json:"tables"`
}

// TableVerification is one table's part of a Verification.
type TableVerification struct {
	TypeKey string `json:"type_key"`
	// Files counts the data and delete files of the current snapshot.
	Files uint64 `json:"files"`
	// UnreadFiles counts those that a deep check could not read, as they are not plain Parquet.
	UnreadFiles uint64 `json:"unread_files,omitzero"`
	// Faults holds the first 100; MoreFaults counts the rest.
	Faults     []TableFault `json:"faults"`
	MoreFaults uint64       `json:"more_faults,omitzero"`
}

// TableFault is something wrong with a table, and what to do about it.
type TableFault struct {
	// File is the name of the data or delete file at fault, without its directory.
	File    string `json:"file,omitzero"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}
