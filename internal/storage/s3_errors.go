package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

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
	if condition, ok := errors.AsType[fault.Condition](err); ok {
		return condition
	}
	if rejection, ok := rejections[codeOf(err)]; ok {
		return rejection
	}
	if _, unanswered := errors.AsType[*smithyhttp.RequestSendError](err); unanswered {
		return errUnreachable
	}
	switch status := statusOf(err); {
	// Not any 404: a missing bucket or a misrouted request says nothing of the object.
	case codeOf(err) == noSuchKey:
		return fs.ErrNotExist
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return errFailing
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
