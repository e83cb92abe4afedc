// Package webhook tells a receiver of operations that failed, in the form of the Standard Webhooks specification.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// SendTimeout is how long a receiver has to answer.
const SendTimeout = 15 * time.Second

// minKeyBytes is the least that the specification allows.
const minKeyBytes = 24

// The types of event.
const (
	OperationFailed       = "operation.failed"
	OperationStoppedShort = "operation.stopped_short"
	TableFailed           = "table.failed"
)

// Event is a webhook's body.
type Event struct {
	Type      string             `json:"type"`
	Timestamp time.Time          `json:"timestamp"`
	Data      contract.Operation `json:"data"`
}

// TypeOf returns the type of an operation's event, or "" if it has none.
func TypeOf(op *contract.Operation) string {
	switch {
	case !op.State.Terminal() || op.EndedAt == nil:
		return ""
	case op.State != contract.StateSucceeded && op.State != contract.StateCancelled:
		return OperationFailed
	case strings.HasPrefix(op.Reason, record.StoppedShort) && op.CancellationRequest == nil:
		return OperationStoppedShort
	case record.CountTables(op.Outcome, contract.TableFailed) > 0:
		return TableFailed
	}
	return ""
}

// Receiver is the one address that webhooks go to.
type Receiver struct {
	address string
	signer  *standard.Webhook
	client  *http.Client
}

// NewReceiver takes a secret in base64, which may start with "whsec_". No error quotes it.
func NewReceiver(address, secret string) (*Receiver, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return nil, fmt.Errorf("expected at least %d bytes in base64, as `openssl rand -base64 32` prints", minKeyBytes)
	}
	signer, err := standard.NewWebhookRaw(key)
	if err != nil {
		return nil, fmt.Errorf("make the signer: %w", err)
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Receiver{address, signer, &http.Client{Timeout: SendTimeout, CheckRedirect: stay}}, nil
}

// Send makes one attempt, for an operation that has an event. The message's id is the operation's, so that a
// receiver can tell a repeat.
func (r *Receiver) Send(ctx context.Context, op *contract.Operation) error {
	body, err := contract.Encode(Event{TypeOf(op), *op.EndedAt, *op})
	if err != nil {
		return fmt.Errorf("encode the webhook: %w", err)
	}
	now := time.Now()
	signature, err := r.signer.Sign(op.OperationID, now, body)
	if err != nil {
		return fmt.Errorf("sign the webhook: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.address, bytes.NewReader(body))
	if err != nil {
		return fault.Invalid("the webhook's address is not a URL")
	}
	request.Header.Set("Content-Type", contract.MediaJSON)
	request.Header.Set(standard.HeaderWebhookID, op.OperationID)
	request.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standard.HeaderWebhookSignature, signature)
	response, err := r.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The outer error quotes the address, whose path or query may be a secret.
		err = failed.Err
	}
	if err != nil {
		return fault.Because(fault.Unavailable("the webhook's receiver cannot be reached"), err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fault.Unavailable("the webhook's receiver answered %d", response.StatusCode)
	}
	return nil
}
