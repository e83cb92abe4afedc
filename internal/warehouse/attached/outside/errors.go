package outside

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/graphkeep/graphkeep/internal/fault"
)

var (
	// ErrNoTable means that the catalog has no Iceberg table of that name.
	ErrNoTable = errors.New("no such table")
	// ErrConflict means that a commit was answered as a conflict, or failed a requirement.
	ErrConflict = errors.New("commit conflict")
	// ErrRefused means that a commit was turned away for another reason than a conflict.
	ErrRefused = errors.New("commit refused")
	// ErrUnavailable means that the catalog as a whole stayed away for as long as the context had patience.
	ErrUnavailable = errors.New("catalog unavailable")
)

// The causes that a record may name.
const (
	errUnreachable   fault.Condition = "nothing answered at the catalog's address"
	errNoHost        fault.Condition = "the host name in the catalog's address is not known"
	errOverloaded    fault.Condition = "the catalog is unavailable or overloaded"
	errBusy          fault.Condition = "the catalog's database is busy"
	errTokenServer   fault.Condition = "the OAuth2 server is unavailable, or its address is wrong"
	errUntrusted     fault.Condition = "the certificate at the catalog's address is not trusted; see ssl.cabundle"
	errHandshake     fault.Condition = "TLS failed at the catalog's address; check its scheme, and ssl.client.cert"
	errNotCatalog    fault.Condition = "what answers at the catalog's address is not a catalog of this type"
	errRedirected    fault.Condition = "the catalog's address redirects; set uri to where it leads"
	errWarehouse     fault.Condition = "the catalog wants another warehouse; check the warehouse setting"
	errNoDatabase    fault.Condition = "the database in the catalog's address does not exist, or cannot be opened"
	errNoSchema      fault.Condition = "the database at the catalog's address holds no Iceberg catalog"
	errNoCredential  fault.Condition = "no credential for the catalog could be obtained"
	errCredential    fault.Condition = "the catalog's credential is missing, wrong or expired"
	errNoTokenRoute  fault.Condition = "the OAuth2 server's address issues no tokens; check oauth2-server-uri"
	errForbidden     fault.Condition = "the catalog's credential lacks a permission"
	errBadRequest    fault.Condition = "the catalog found the request invalid"
	errNotFound      fault.Condition = "the catalog did not find what the request names"
	errInternal      fault.Condition = "the catalog reported an internal error"
	errUnreadable    fault.Condition = "the table's metadata is damaged, or of a kind that Graphkeep cannot read"
	errNoMetadata    fault.Condition = "the table's metadata file is missing"
	errInvalidUpdate fault.Condition = "the change does not fit the table's metadata"
)

// because names the condition behind an error.
func because(condition fault.Condition, cause error) error {
	return fmt.Errorf("%w (%w)", condition, cause)
}

// also makes err match a sentinel, and keeps its text.
func also(sentinel, err error) error { return &worded{err.Error(), []error{err, sentinel}} }

// worded is an error whose text is not made of its causes'.
type worded struct {
	text   string
	causes []error
}

func (w *worded) Error() string   { return w.text }
func (w *worded) Unwrap() []error { return w.causes }

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// isPassing reports whether the catalog as a whole is away, and may come back with nobody's help.
func isPassing(err error) bool {
	return isAny(err, errUnreachable, errNoHost, errOverloaded, errBusy, errTokenServer)
}

// errStaleToken marks a rejected token for which another can be had.
var errStaleToken = errors.New("the token was rejected")

func worthRepeating(err error, attempt int) bool {
	// A writer that deletes old metadata files may have overtaken a read, so even a missing file is tried again.
	mayMend := isAny(err, errInternal, errNoMetadata, errUnreadable, errStaleToken)
	return isPassing(err) || mayMend && attempt < quickTries
}

// turnedAway marks the failure of a commit as ErrRefused if its condition proves that nothing was changed.
func turnedAway(err error) error {
	if isAny(err, errCredential, errNoCredential, errForbidden, errBadRequest, errNotFound, ErrNoTable) {
		return also(ErrRefused, err)
	}
	return err
}

// networkFault names the condition of an error from below any protocol. It returns others unchanged.
func networkFault(err error) error {
	lookup, failedLookup := errors.AsType[*net.DNSError](err)
	operation, failedOperation := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case failedLookup && lookup.IsNotFound:
		return because(errNoHost, err)
	case untrusted:
		return because(errUntrusted, err)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch), failedOperation && operation.Op == "remote error":
		return because(errHandshake, err)
	case failedLookup, failedOperation, isAny(err, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded):
		return because(errUnreachable, err)
	}
	return err
}

// unanswered is networkFault for an error that is known to mean that no answer came.
func unanswered(err error) error {
	named := networkFault(err)
	if _, known := errors.AsType[fault.Condition](named); known || errors.Is(err, context.Canceled) {
		return named
	}
	return because(errUnreachable, err)
}

// statusCondition is what an HTTP status means, whatever was asked.
func statusCondition(status int) fault.Condition {
	const tokenExpired = 419
	switch status {
	case http.StatusUnauthorized, tokenExpired:
		return errCredential
	case http.StatusForbidden:
		return errForbidden
	case http.StatusNotFound:
		return errNotFound
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented,
		http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return errBadRequest
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return errOverloaded
	}
	if status >= http.StatusMultipleChoices && status < http.StatusBadRequest {
		return errRedirected
	}
	return errInternal
}
