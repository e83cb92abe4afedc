package contract

import "time"

// HealthOrder is what tables are sorted by.
type HealthOrder string

// By score the worst table comes first, by name the first key, and otherwise the table with the most.
const (
	ByScore       HealthOrder = "score"
	ByName        HealthOrder = "name"
	ByBytes       HealthOrder = "bytes"
	ByDataFiles   HealthOrder = "data_files"
	BySmallFiles  HealthOrder = "small_files"
	ByDeleteFiles HealthOrder = "delete_files"
	BySnapshots   HealthOrder = "snapshots"
	ByReclaimable HealthOrder = "reclaimable_bytes"
)

// HealthQuery chooses the tables of a GraphHealth.
type HealthQuery struct {
	// Tables has keys, names or patterns, with commas between. No other table is then looked at.
	Tables string `json:"tables,omitzero"`
	// Search keeps the tables whose key or dotted name has this text, in any case.
	Search string `json:"search,omitzero"`
	// Sort is score by default. Reverse turns the order round.
	Sort    HealthOrder `json:"sort,omitzero"`
	Reverse bool        `json:"reverse,omitzero"`
	// Cursor is the next_cursor of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit, if not 0, is the most tables to list.
	Limit uint64 `json:"limit,omitzero"`
	// MaxAgeSeconds, if not 0, has the server answer from its last survey, and start another if that is older.
	MaxAgeSeconds uint64 `json:"max_age_seconds,omitzero"`
}

// GraphHealth says which of a graph's tables need work.
type GraphHealth struct {
	Graph      string    `json:"graph"`
	SurveyedAt time.Time `json:"surveyed_at"`
	// Warning says why a later survey failed, if one did.
	Warning string `json:"warning,omitzero"`
	// Totals are of all the tables that the caller may read, whatever the search and the page.
	Totals HealthTotals `json:"totals"`
	// Matches counts the tables of all pages.
	Matches    uint64        `json:"matches"`
	Tables     []TableHealth `json:"tables"`
	NextCursor string        `json:"next_cursor,omitzero"`
}

// HealthGrade puts a score in a word.
type HealthGrade string

// A score is good from 80, fair from 50, and otherwise poor. A table that cannot be maintained is blocked.
const (
	GradeGood    HealthGrade = "good"
	GradeFair    HealthGrade = "fair"
	GradePoor    HealthGrade = "poor"
	GradeBlocked HealthGrade = "blocked"
)

// HealthTotals adds up some tables.
type HealthTotals struct {
	Tables           uint64 `json:"tables"`
	Good             uint64 `json:"good"`
	Fair             uint64 `json:"fair"`
	Poor             uint64 `json:"poor"`
	Blocked          uint64 `json:"blocked"`
	DataFiles        uint64 `json:"data_files"`
	SmallFiles       uint64 `json:"small_files"`
	DeleteFiles      uint64 `json:"delete_files"`
	Bytes            uint64 `json:"bytes"`
	ReclaimableBytes uint64 `json:"reclaimable_bytes"`
}

// TableHealth is what a table's metadata says of it.
type TableHealth struct {
	TypeKey string `json:"type_key"`
	// Score is 100 if no run can improve the table, and 0 if it cannot be maintained.
	Score uint64      `json:"score" rule:"max=100"`
	Grade HealthGrade `json:"grade"`
	// Reasons are in plain words, the gravest first.
	Reasons []string `json:"reasons"`
	// Commands would help. Each lacks the flags that say where the table is.
	Commands  []string `json:"commands"`
	DataFiles uint64   `json:"data_files"`
	// SmallFiles are under half the target size. One that is alone in its partition costs no points.
	SmallFiles  uint64 `json:"small_files"`
	DeleteFiles uint64 `json:"delete_files"`
	Manifests   uint64 `json:"manifests"`
	Snapshots   uint64 `json:"snapshots"`
	// Bytes is the size of the data and delete files.
	Bytes uint64 `json:"bytes"`
	// RewriteBytes is what an optimize would read.
	RewriteBytes uint64 `json:"rewrite_bytes"`
	// ExpirableSnapshots are past their retention. ReclaimableBytes is about what a cleanup would free with them.
	ExpirableSnapshots uint64 `json:"expirable_snapshots"`
	ReclaimableBytes   uint64 `json:"reclaimable_bytes"`
	// Disabled says that only a run which names the table touches it.
	Disabled bool `json:"disabled,omitzero"`
}

// TableReport is one table's health, with what lies behind it. Of a table that cannot be read, it has little else.
type TableReport struct {
	Graph           string      `json:"graph"`
	Health          TableHealth `json:"health"`
	FormatVersion   uint64      `json:"format_version"`
	TargetFileBytes uint64      `json:"target_file_bytes"`
	// FileSizes counts the data files by size, the smallest first.
	FileSizes []SizeClass `json:"file_sizes"`
	// Partitions counts them all. WorstPartitions has up to ten that an optimize would take files from.
	Partitions      uint64            `json:"partitions"`
	WorstPartitions []PartitionHealth `json:"worst_partitions"`
	// Snapshots has the newest 50, newest first.
	Snapshots []SnapshotInfo `json:"snapshots"`
	// Settings holds each setting that a rule or a property has taken off its default.
	Settings []AppliedSetting `json:"settings"`
	// Actions are those of maintain and reclaim that the caller has on the table.
	Actions []string `json:"actions"`
}

// SizeClass counts the data files from one size up to the next class's.
type SizeClass struct {
	FromBytes uint64 `json:"from_bytes"`
	Files     uint64 `json:"files"`
	Bytes     uint64 `json:"bytes"`
	// Small says that these files are under half the target size.
	Small bool `json:"small"`
}

// PartitionHealth describes one partition.
type PartitionHealth struct {
	// Partition is as in day=2024-01-01/country=FR, and empty in a table that has no partition fields.
	Partition   string `json:"partition"`
	DataFiles   uint64 `json:"data_files"`
	SmallFiles  uint64 `json:"small_files"`
	DeleteFiles uint64 `json:"delete_files"`
	Bytes       uint64 `json:"bytes"`
	// FilesToRewrite counts the data and delete files that an optimize would replace.
	FilesToRewrite uint64 `json:"files_to_rewrite"`
}

// SnapshotInfo describes one snapshot, by its own summary.
type SnapshotInfo struct {
	// SnapshotID is in decimal, since JavaScript would round the number.
	SnapshotID   string    `json:"snapshot_id"`
	At           time.Time `json:"at"`
	Operation    string    `json:"operation"`
	FilesAdded   uint64    `json:"files_added"`
	FilesRemoved uint64    `json:"files_removed"`
	BytesAdded   uint64    `json:"bytes_added"`
	Current      bool      `json:"current,omitzero"`
	Expirable    bool      `json:"expirable,omitzero"`
}

// SavingsPeriod is how far back Savings go.
type SavingsPeriod string

// The periods.
const (
	PastHour  SavingsPeriod = "hour"
	PastDay   SavingsPeriod = "day"
	PastWeek  SavingsPeriod = "week"
	PastMonth SavingsPeriod = "month"
)

// SavingsQuery chooses a period, which is a day by default.
type SavingsQuery struct {
	Period SavingsPeriod `json:"period,omitzero"`
}

// Savings is what the operations that the caller may see have done, step by step through a period.
type Savings struct {
	StepSeconds uint64 `json:"step_seconds"`
	// Steps are in order of time, and the last is still going on.
	Steps []Saving `json:"steps"`
	// Incomplete says that some older operations are not counted yet. The next request counts more.
	Incomplete bool `json:"incomplete,omitzero"`
}

// Saving adds up the operations that ended in one step.
type Saving struct {
	From       time.Time `json:"from"`
	Operations uint64    `json:"operations"`
	// FilesSaved is how many fewer data and delete files their tables had afterwards.
	FilesSaved   uint64 `json:"files_saved"`
	BytesWritten uint64 `json:"bytes_written"`
	// BytesSaved is how much smaller their tables' data files became. BytesReclaimed is what cleanups deleted.
	BytesSaved     uint64 `json:"bytes_saved"`
	BytesReclaimed uint64 `json:"bytes_reclaimed"`
}
