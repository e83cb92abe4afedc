// Package fault separates what a caller may be told from what only the log may
// hold. An error made here carries a contract.Error in Graphkeep's own words;
// any other error is described by its kind alone, never by its text.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"

	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
)

const maxDetailBytes = 512

// New makes an error that a caller may see, with the usual disposition of its code.
func New(code contract.ErrorCode, format string, args ...any) *contract.Error {
	disposition := contract.Disposition{Effects: contract.EffectsNone, Action: contract.RemedyFix}
	switch code {
	case contract.CodeConflict:
		disposition.Action = contract.RemedyRefresh
	case contract.CodeTooManyRequests, contract.CodeServiceUnavailable:
		disposition.Action = contract.RemedyRetry
	case contract.CodeInternal, contract.CodeOutcomeUnknown:
		disposition = contract.Disposition{Effects: contract.EffectsUnknown, Action: contract.RemedyReconcile}
	}
	return &contract.Error{Message: fmt.Sprintf(format, args...), Code: code, Disposition: disposition}
}

// Invalid refuses input that the caller must change.
func Invalid(format string, args ...any) error { return New(contract.CodeBadRequest, format, args...) }

// NotFound reports that something the caller named does not exist.
func NotFound(format string, args ...any) error { return New(contract.CodeNotFound, format, args...) }

// Conflict refuses a request because of the current state.
func Conflict(format string, args ...any) error { return New(contract.CodeConflict, format, args...) }

// Unavailable refuses a request that changed nothing and may succeed later.
func Unavailable(format string, args ...any) error {
	return New(contract.CodeServiceUnavailable, format, args...)
}

// Unknown reports a request that may or may not have taken effect.
func Unknown(format string, args ...any) error {
	return New(contract.CodeOutcomeUnknown, format, args...)
}

// Internal gives cause a public description. If cause has one already, that one stands.
func Internal(cause error, format string, args ...any) error {
	if _, public := errors.AsType[*contract.Error](cause); public {
		return cause
	}
	return Because(New(contract.CodeInternal, format, args...), cause)
}

// Because attaches a private cause to a public error.
func Because(public, cause error) error { return fmt.Errorf("%w: %w", public, private{cause}) }

type private struct{ error }

func (p private) Unwrap() error { return p.error }

// Is reports whether err is a public error with the given code.
func Is(err error, code contract.ErrorCode) bool {
	public, ok := errors.AsType[*contract.Error](err)
	return ok && public.Code == code
}

// Condition is a cause, such as expired credentials, whose text is safe to show.
type Condition string

func (c Condition) Error() string { return string(c) }

// Public returns what a caller may be told about err.
func Public(err error) *contract.Error {
	condition := conditionOf(err)
	public, ok := errors.AsType[*contract.Error](err)
	if !ok {
		if condition == "" {
			condition = "an internal error occurred"
		}
		return New(contract.CodeInternal, "%s", condition)
	}
	told := *public
	if condition != "" {
		told.Message += ": " + condition
	}
	return &told
}

// Report is Public for an error that leaves the process. If the error holds
// more than the caller is told, it is logged whole under a new correlation id.
func Report(ctx context.Context, log *slog.Logger, err error) *contract.Error {
	public := Public(err)
	if _, withheld := errors.AsType[private](err); withheld || public.Code == contract.CodeInternal {
		public.CorrelationID = ulid.Make().String()
		log.ErrorContext(ctx, public.Message, "correlation_id", public.CorrelationID, "error", err.Error())
	}
	return public
}

// Cut shortens a detail to 512 bytes, at a character boundary.
func Cut(detail string) string {
	if len(detail) <= maxDetailBytes {
		return detail
	}
	return strings.ToValidUTF8(detail[:maxDetailBytes], "")
}

func conditionOf(err error) string {
	if condition, ok := errors.AsType[Condition](err); ok {
		return string(condition)
	}
	for _, known := range []struct {
		cause error
		words string
	}{
		{syscall.ENOSPC, "the disk is full"},
		{syscall.EDQUOT, "the disk quota is used up"},
		{syscall.EFBIG, "a file exceeds the size that the system allows"},
		{syscall.EROFS, "the file system is read-only"},
		{syscall.EMFILE, "the process has too many open files"},
		{syscall.EIO, "the disk reported an I/O error"},
		{syscall.ECONNREFUSED, "a service refused the connection"},
		{fs.ErrPermission, "storage denied access"},
		{fs.ErrNotExist, "a stored file is missing"},
		{context.DeadlineExceeded, "the time limit passed"},
		{context.Canceled, "the work was stopped"},
	} {
		if errors.Is(err, known.cause) {
			return known.words
		}
	}
	return ""
}

// Detail is Report for a table's outcome: the public words with any correlation id, cut to size.
func Detail(ctx context.Context, log *slog.Logger, err error) string {
	public := Report(ctx, log, err)
	if public.CorrelationID == "" {
		return Cut(public.Message)
	}
	return Cut(fmt.Sprintf("%s (correlation id %s)", public.Message, public.CorrelationID))
}
