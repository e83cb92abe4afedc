package outside

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	answerTimeout  = 90 * time.Second
	requestTimeout = 3 * time.Minute
)

// exchange goes with one call of the library, and carries what the library neither takes nor gives.
type exchange struct {
	// names holds the real name for each stand-in.
	names map[string]string
	// edit, if set, changes a successful answer before the library reads it.
	edit func(body []byte) ([]byte, error)

	// left is set once a request may have left this process.
	left bool
	// body is the last successful answer.
	body []byte
}

type exchangeKey struct{}

func newExchange(ctx context.Context) (context.Context, *exchange) {
	e := &exchange{names: map[string]string{}}
	return context.WithValue(ctx, exchangeKey{}, e), e
}

// standIn replaces each name that needs escaping with one that does not, which the transport changes back. The
// library would ask for the table "aA" in place of "a%41", send a plus sign that Java reads as a space, and take a
// name with a slash for a table that is absent.
func (e *exchange) standIn(id table.Identifier) table.Identifier {
	id = slices.Clone(id)
	for i, name := range id {
		if escapeName(name) != name {
			id[i] = rand.Text()
			e.names[id[i]] = name
		}
	}
	return id
}

func escapeName(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// restore returns a copy of a request with the real names in it, and its body.
func (e *exchange) restore(ctx context.Context, request *http.Request) (*http.Request, []byte, error) {
	var body []byte
	if request.Body != nil {
		var err error
		body, err = io.ReadAll(request.Body)
		err = errors.Join(err, request.Body.Close())
		if err != nil {
			return nil, nil, err
		}
	}
	address := request.URL.String()
	for standIn, name := range e.names {
		text, err := json.Marshal(name)
		if err != nil {
			return nil, nil, err
		}
		address = strings.ReplaceAll(address, standIn, escapeName(name))
		body = bytes.ReplaceAll(body, []byte(`"`+standIn+`"`), text)
	}
	restored, err := http.NewRequestWithContext(ctx, request.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	restored.Header = request.Header.Clone()
	// With either header, Go would by itself repeat a commit whose connection broke.
	restored.Header.Del("Idempotency-Key")
	restored.Header.Del("X-Idempotency-Key")
	return restored, body, nil
}

// restTransport authenticates requests, and turns every answer but success into an error with a condition. So no
// redirect is followed: that would hand the credential to another host, and turn a commit into a successful GET.
type restTransport struct {
	pool *http.Transport
	auth *restAuth
}

func newRESTTransport(ctx context.Context, stores *stores, p iceberg.Properties) (*restTransport, error) {
	address, err := url.Parse(p["uri"])
	if err != nil || !isHTTP(p["uri"]) || address.Host == "" {
		return nil, fault.Invalid("the address of a REST catalog must be an http or https URL")
	}
	pool := storage.NewHTTPClient().GetTransport()
	pool.ResponseHeaderTimeout = answerTimeout
	pool.TLSClientConfig, err = restTLS(p)
	if err != nil {
		return nil, err
	}
	auth, err := newRESTAuth(ctx, stores, pool, address, p)
	if err != nil {
		return nil, err
	}
	return &restTransport{pool, auth}, nil
}

func restTLS(p iceberg.Properties) (*tls.Config, error) {
	authorities := p["ssl.cabundle"]
	unverified := strings.EqualFold(authorities, "false")
	if authorities == "" || unverified || strings.EqualFold(authorities, "true") {
		// PyIceberg's HTTP library reads this variable.
		authorities = os.Getenv("REQUESTS_CA_BUNDLE")
	}
	config, err := tlsConfig(authorities, p["ssl.client.cert"], p["ssl.client.key"])
	if err != nil {
		return nil, err
	}
	config.InsecureSkipVerify = unverified
	return config, nil
}

func (t *restTransport) close() { t.pool.CloseIdleConnections() }

// RoundTrip implements http.RoundTripper.
func (t *restTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent, ok := request.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		sent = &exchange{}
	}
	sent.body = nil
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	request, payload, err := sent.restore(ctx, request)
	if err != nil {
		return nil, err
	}
	carried, err := t.auth.authorize(request, payload)
	if err != nil {
		return nil, err
	}
	sent.left = true
	answer, err := t.pool.RoundTrip(request)
	if err != nil {
		return nil, unanswered(err)
	}
	body, err := io.ReadAll(answer.Body)
	_ = answer.Body.Close() // the read has the error
	if err != nil {
		return nil, unanswered(err)
	}
	if answer.StatusCode != http.StatusOK && answer.StatusCode != http.StatusNoContent {
		return nil, t.failure(request, answer.StatusCode, body, carried)
	}
	sent.body = body
	if sent.edit != nil {
		body, err = sent.edit(body)
		if err != nil {
			return nil, err
		}
	}
	answer.Body, answer.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return answer, nil
}

func (t *restTransport) failure(request *http.Request, status int, body []byte, carried secrets) error {
	answer := newRESTError(request.Method, status, body, carried)
	condition := statusCondition(status)
	if status == http.StatusForbidden && t.auth.signer != nil && blamesSignature(answer.Message) {
		condition = errCredential
	}
	err := because(condition, answer)
	if condition == errCredential && t.auth.forget(request) {
		return also(errStaleToken, err)
	}
	return err
}

// blamesSignature tells AWS's 403 for a wrong key from its 403 for a missing permission.
func blamesSignature(message string) bool {
	message = strings.ToLower(message)
	return strings.Contains(message, "signature") || strings.Contains(message, "security token")
}

// restError is an answer other than success.
type restError struct {
	Type    string `json:"type"`
	Message string `json:"message"`

	method string
	status int
	// fromCatalog is set if the body is an error as Iceberg's protocol has it, and not a proxy's page.
	fromCatalog bool
}

func newRESTError(method string, status int, body []byte, carried secrets) *restError {
	var parsed struct {
		Error   *restError `json:"error"`
		Type    string     `json:"type"`
		Message string     `json:"message"`
	}
	e := &restError{Message: string(body)}
	if json.Unmarshal(body, &parsed) == nil {
		switch {
		case parsed.Error != nil:
			e = parsed.Error
			e.fromCatalog = true
		case parsed.Message != "":
			e = &restError{Type: parsed.Type, Message: parsed.Message, fromCatalog: parsed.Type != ""}
		}
	}
	e.method, e.status = method, status
	// Scrubbing comes first, or a cut could leave half of a secret.
	e.Type = fault.Cut(carried.scrub(e.Type))
	e.Message = fault.Cut(strings.Join(strings.Fields(carried.scrub(e.Message)), " "))
	return e
}

func (e *restError) Error() string {
	return strings.Join(strings.Fields(fmt.Sprintf("status %d %s %s", e.status, e.Type, e.Message)), " ")
}
