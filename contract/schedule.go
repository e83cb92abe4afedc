package contract

import "time"

// ScheduleRequest is the body that creates a schedule. It has either a cron expression or an interval.
type ScheduleRequest struct {
	// Name is unique in the graph: up to 64 of a-z, 0-9, "-" and "_".
	Name string `json:"name" rule:"bytes=64"`
	// Cron has five fields, in UTC unless it starts with CRON_TZ=ZONE.
	Cron         string  `json:"cron,omitzero" rule:"printable,bytes=256"`
	EverySeconds *uint64 `json:"every_seconds,omitzero" rule:"min=1,max=31622400"`
	// Request is what each firing submits.
	Request OperationRequest `json:"request"`
}

// Schedule submits an operation at set times, as the actor who created it.
type Schedule struct {
	Definition ScheduleRequest `json:"definition"`
	Graph      string          `json:"graph"`
	Principal  string          `json:"principal"`
	Paused     bool            `json:"paused"`
	// NextAt is absent while the schedule is paused.
	NextAt *time.Time `json:"next_at,omitzero"`
	// Missed counts the times that passed with no firing, because Temporal or every worker was away.
	Missed uint64 `json:"missed"`
	// Firings holds the last few, newest first.
	Firings []Firing `json:"firings"`
}

// FiringOutcome is what came of a schedule's firing.
type FiringOutcome string

// After FiringUnknown, the operation may have been accepted: look its id up.
const (
	FiringPending   FiringOutcome = "pending"
	FiringSubmitted FiringOutcome = "submitted"
	FiringSkipped   FiringOutcome = "skipped"
	FiringUnknown   FiringOutcome = "unknown"
)

// Firing is one time that a schedule came due.
type Firing struct {
	At          time.Time     `json:"at"`
	Outcome     FiringOutcome `json:"outcome"`
	OperationID string        `json:"operation_id,omitzero"`
	// Code is that of the refusal, if there was one.
	Code   ErrorCode `json:"code,omitzero"`
	Reason string    `json:"reason,omitzero"`
}

// ScheduleList holds the schedules that the caller may see, by name.
type ScheduleList struct {
	Schedules []Schedule `json:"schedules"`
}

// DeletedSchedule names a schedule that will not fire again.
type DeletedSchedule struct {
	Name string `json:"name"`
}
