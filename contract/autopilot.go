package contract

import "time"

// AutopilotRequest turns a graph's autopilot on or off. On, it replaces all the settings. Off, it keeps them.
type AutopilotRequest struct {
	Enabled bool `json:"enabled"`
	// EverySeconds is the pause between two looks at the tables, 60 by default.
	EverySeconds *uint64 `json:"every_seconds,omitzero" rule:"min=1,max=86400"`
	// Cleanup also expires the snapshots that are past their retention, and deletes their files.
	Cleanup bool `json:"cleanup,omitzero" rule:"nullable"`
	// DailyBytes is the most to rewrite in a day of UTC, 256 GiB by default.
	DailyBytes *uint64 `json:"daily_bytes,omitzero" rule:"min=1,max=1125899906842624"`
	// Window is when runs may start, as in "22:00-06:00" or "22:00-06:00 Europe/Paris". It is in UTC by default.
	Window string `json:"window,omitzero" rule:"nullable,bytes=128"`
}

// AutopilotQuery says how fresh the lists of an Autopilot must be.
type AutopilotQuery struct {
	// MaxAgeSeconds is as in HealthQuery.
	MaxAgeSeconds uint64 `json:"max_age_seconds,omitzero"`
}

// Autopilot is the state of a graph's autopilot. Its settings are as in AutopilotRequest.
type Autopilot struct {
	Graph        string `json:"graph"`
	Enabled      bool   `json:"enabled"`
	EverySeconds uint64 `json:"every_seconds"`
	Cleanup      bool   `json:"cleanup"`
	DailyBytes   uint64 `json:"daily_bytes"`
	Window       string `json:"window,omitzero"`
	// Principal is the actor who last turned it on, and as whom it submits.
	Principal string `json:"principal,omitzero"`
	// Notice says why it turned itself off, or what keeps it from starting any run now.
	Notice string `json:"notice,omitzero"`
	// BytesToday is what it has used of DailyBytes.
	BytesToday uint64     `json:"bytes_today"`
	LastPassAt *time.Time `json:"last_pass_at,omitzero"`
	NextPassAt *time.Time `json:"next_pass_at,omitzero"`
	// OperationID is that of the run which it has submitted, and not yet seen end. Running has that run's work.
	OperationID string         `json:"operation_id,omitzero"`
	Running     []AutopilotJob `json:"running"`
	// Next is the work of its next run, in order.
	Next []AutopilotJob `json:"next"`
	// Waiting has the first 200 of the rest, and MoreWaiting counts the others.
	Waiting     []AutopilotJob `json:"waiting"`
	MoreWaiting uint64         `json:"more_waiting"`
	// IdleTables counts the tables that need nothing.
	IdleTables uint64 `json:"idle_tables"`
}

// AutopilotJob is one table's need of one kind of run.
type AutopilotJob struct {
	// TypeKey is empty for the cleanup of a whole graph.
	TypeKey string        `json:"type_key"`
	Kind    OperationKind `json:"kind"`
	// Reason is the work or, if the job waits, why.
	Reason string `json:"reason"`
	// Bytes is about what it would rewrite.
	Bytes uint64 `json:"bytes"`
	// Setbacks counts the runs in a row that failed on it or gave way. It is not tried again before RetryAt.
	Setbacks uint64     `json:"setbacks,omitzero"`
	RetryAt  *time.Time `json:"retry_at,omitzero"`
}
