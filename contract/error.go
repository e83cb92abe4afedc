package contract

import "time"

// ErrorCode classifies a refusal or failure. Each code has one HTTP status.
type ErrorCode string

// The error codes.
const (
	CodeBadRequest           ErrorCode = "bad_request"
	CodeUnauthorized         ErrorCode = "unauthorized"
	CodeForbidden            ErrorCode = "forbidden"
	CodeNotFound             ErrorCode = "not_found"
	CodeMethodNotAllowed     ErrorCode = "method_not_allowed"
	CodeConflict             ErrorCode = "conflict"
	CodePayloadTooLarge      ErrorCode = "payload_too_large"
	CodeUnsupportedMediaType ErrorCode = "unsupported_media_type"
	CodeTooManyRequests      ErrorCode = "too_many_requests"
	CodeInternal             ErrorCode = "internal"
	CodeOutcomeUnknown       ErrorCode = "outcome_unknown"
	CodeServiceUnavailable   ErrorCode = "service_unavailable"
)

// Prefixes of Error.Message that a program may branch on.
const (
	PrefixRequestMismatch    = "[operation_request_mismatch]"
	PrefixIDExpired          = "[operation_id_expired]"
	PrefixRecordForeign      = "[operation_record_foreign]"
	PrefixRecordInvalid      = "[operation_record_invalid]"
	PrefixPublicationInDoubt = "[operation_publication_in_doubt]"
)

// Effects says whether a request that failed may have changed anything.
type Effects string

// EffectsNone is given only when it is certain.
const (
	EffectsNone    Effects = "none"
	EffectsUnknown Effects = "unknown"
)

// Remedy is what the caller should do about an error.
type Remedy string

// The remedies.
const (
	RemedyFix       Remedy = "fix"       // change the request
	RemedyRefresh   Remedy = "refresh"   // read the current state, then decide again
	RemedyRetry     Remedy = "retry"     // send the same request later
	RemedyReconcile Remedy = "reconcile" // find out what happened before anything else
)

// Disposition tells a program how to react to an Error.
type Disposition struct {
	Effects Effects `json:"effects"`
	Action  Remedy  `json:"action"`
}

// Error is the body of every answer that is not a success. It never holds a
// path, an endpoint or a library's text: the server logs those under CorrelationID.
type Error struct {
	Message       string      `json:"error"`
	Code          ErrorCode   `json:"code"`
	Disposition   Disposition `json:"disposition"`
	CorrelationID string      `json:"correlation_id,omitzero"`
	// AdmissionDeadline is set if a submission got no definite answer. Unless it was accepted by then, it never runs.
	AdmissionDeadline *time.Time `json:"admission_deadline,omitzero"`
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }
