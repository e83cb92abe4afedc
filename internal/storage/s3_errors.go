package storage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const noSuchKey = "NoSuchKey"

// The causes that a record may name.
const (
	errNoCredentials fault.Condition = "no credentials for the object store could be obtained"
	errExpired       fault.Condition = "the credentials for the object store have expired"
	errRejected      fault.Condition = "the object store rejected the credentials"
	errDenied        fault.Condition = "the object store denied access"
	errSkewed        fault.Condition = "this machine's clock is too far from the object store's"
	errNoBucket      fault.Condition = "the bucket does not exist"
	errWrongRegion   fault.Condition = "the bucket is in another region than AWS_REGION names"
	errFailing       fault.Condition = "the object store is failing or overloaded"
	errUnreachable   fault.Condition = "the object store did not answer"
	errContended     fault.Condition = "the object store kept reporting a conflicting write"
	errFull          fault.Condition = "the object store is full, or a quota on it is used up"
	errBadRequest    fault.Condition = "the object store refused the request"
)

// rejections holds the codes with which S3 turns a request away before it acts on it.
var rejections = map[string]fault.Condition{
	"ExpiredToken":                 errExpired,
	"TokenRefreshRequired":         errExpired,
	"InvalidAccessKeyId":           errRejected,
	"InvalidToken":                 errRejected,
	"SignatureDoesNotMatch":        errRejected,
	"AccessDenied":                 errDenied,
	"AllAccessDisabled":            errDenied,
	"Forbidden":                    errDenied,
	"RequestTimeTooSkewed":         errSkewed,
	"NoSuchBucket":                 errNoBucket,
	"PermanentRedirect":            errWrongRegion,
	"AuthorizationHeaderMalformed": errWrongRegion,
	// Ceph's, and then MinIO's.
	"QuotaExceeded":                  errFull,
	"XMinioAdminBucketQuotaExceeded": errFull,
}

// overloads holds the codes of a store in passing trouble. They also come without a status of their own, for one key
// of a delete.
var overloads = []string{
	"InternalError", "ServiceUnavailable", "SlowDown", "SlowDownRead", "SlowDownWrite", "RequestTimeout",
	"OperationAborted",
}

// statusClientGone is what nginx answers for a request that it stopped waiting for.
const statusClientGone = 499

// blamesRequest reports whether the answer is a 4xx that proves that the store did not act. A timeout
// does not: it may be the word of a proxy, behind which the request goes on.
func blamesRequest(err error) bool {
	status := statusOf(err)
	timedOut := status == http.StatusRequestTimeout || status == statusClientGone || codeOf(err) == "RequestTimeout"
	return status >= http.StatusBadRequest && status < http.StatusInternalServerError && !timedOut
}

// worthRepeating reports whether a request may succeed later, with nobody's help.
func worthRepeating(err error, attempt int) bool {
	// The SDK sets its clock by an answer that blames the time, so that is worth one more attempt.
	var skew interface{ RetryableError() bool }
	if attempt == 1 && errors.As(err, &skew) && skew.RetryableError() {
		return true
	}
	cause := storeCause(err)
	switch {
	case errors.Is(cause, errUnreachable):
		return !misdirected(err)
	case errors.Is(cause, errFailing):
		return statusOf(err) != http.StatusNotImplemented
	}
	return errors.Is(cause, errContended)
}

// misdirected reports whether the endpoint has a name that does not exist, or cannot be trusted.
func misdirected(err error) bool {
	lookup, failedLookup := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return failedLookup && lookup.IsNotFound || untrusted || errors.Is(err, http.ErrSchemeMismatch)
}

func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// statusOf returns 0 if no answer came.
func statusOf(err error) int {
	var answer interface{ HTTPStatusCode() int }
	if errors.As(err, &answer) {
		return answer.HTTPStatusCode()
	}
	return 0
}

// opaque keeps only an error's text. What the SDK wraps must not reach a caller's
// errors.Is: a missing token file would pass for a missing object.
func opaque(err error) error { return errors.New(err.Error()) }

// failure gives an error of the SDK the cause by which callers know it.
func (s *S3) failure(ctx context.Context, action, key string, err error) error {
	cause := causeOf(ctx, err)
	if cause == nil {
		return fmt.Errorf("%s %s: %w", action, s.Location(key), opaque(err))
	}
	return fmt.Errorf("%s %s: %w (%w)", action, s.Location(key), cause, opaque(err))
}

func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return storeCause(err)
}

// storeCause returns nil for an error that has no cause known here.
func storeCause(err error) error {
	if condition, ok := errors.AsType[fault.Condition](err); ok {
		return condition
	}
	if rejection, ok := rejections[codeOf(err)]; ok {
		return rejection
	}
	if _, unanswered := errors.AsType[*smithyhttp.RequestSendError](err); unanswered {
		return errUnreachable
	}
	_, unreadable := errors.AsType[*smithy.DeserializationError](err)
	switch status := statusOf(err); {
	// Not any 404: a missing bucket or a misrouted request says nothing of the object.
	case codeOf(err) == noSuchKey:
		return fs.ErrNotExist
	case codeOf(err) == "ConditionalRequestConflict":
		return errContended
	case status == http.StatusInsufficientStorage:
		return errFull
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusRequestTimeout, slices.Contains(overloads, codeOf(err)):
		return errFailing
	case unreadable && status == http.StatusOK:
		// The answer broke off.
		return errUnreachable
	case blamesRequest(err):
		return errBadRequest
	}
	return nil
}

// namedCredentials gives a failure to obtain credentials its condition.
type namedCredentials struct{ aws.CredentialsProvider }

func (c namedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := c.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		err = fmt.Errorf("%w: %w", errNoCredentials, opaque(err))
	}
	return credentials, err
}
