package system

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/graphkeep/graphkeep/contract"
)

const (
	webhookKey  = "thirty-two bytes of webhook key!"
	webhookPath = "/a-path-that-is-a-secret"
)

var webhookSecret = base64.StdEncoding.EncodeToString([]byte(webhookKey))

// webhookPost is one request that a receiver got.
type webhookPost struct {
	path   string
	header http.Header
	body   string
}

type webhookEvent struct {
	Type      string             `json:"type"`
	Timestamp time.Time          `json:"timestamp"`
	Data      contract.Operation `json:"data"`
}

// webhookReceiver drops its first connection, then redirects until it is opened, and then accepts.
type webhookReceiver struct {
	t        *testing.T
	url      string
	open     atomic.Bool
	refused  chan webhookPost
	accepted chan webhookPost
}

func newWebhookReceiver(t *testing.T) *webhookReceiver {
	w := &webhookReceiver{t: t, refused: make(chan webhookPost, 100), accepted: make(chan webhookPost, 100)}
	var dropped atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // one that is cut short has a wrong signature
		post := webhookPost{request.URL.Path, request.Header, string(body)}
		switch {
		case w.open.Load() || post.path != webhookPath:
			w.accepted <- post
		case !dropped.Swap(true):
			w.refused <- post
			panic(http.ErrAbortHandler)
		default:
			w.refused <- post
			http.Redirect(answer, request, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	t.Cleanup(server.Close)
	w.url = server.URL + webhookPath
	return w
}

func (w *webhookReceiver) env() []string {
	return []string{"GRAPHKEEP_WEBHOOK_URL=" + w.url, "GRAPHKEEP_WEBHOOK_SECRET=whsec_" + webhookSecret}
}

// next returns the event of the next post, which must be signed and at the right address.
func (w *webhookReceiver) next(posts chan webhookPost) webhookEvent {
	w.t.Helper()
	var post webhookPost
	select {
	case post = <-posts:
	case <-time.After(patience):
		require.FailNow(w.t, "no webhook came")
	}
	require.Equal(w.t, webhookPath, post.path)
	id, timestamp := post.header.Get("webhook-id"), post.header.Get("webhook-timestamp")
	require.Regexp(w.t, `^\d{10}$`, timestamp)
	mac := hmac.New(sha256.New, []byte(webhookKey))
	mac.Write([]byte(id + "." + timestamp + "." + post.body))
	require.Equal(w.t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), post.header.Get("webhook-signature"))
	event := parse[webhookEvent](w.t, post.body)
	require.Equal(w.t, event.Data.OperationID, id)
	require.Equal(w.t, *event.Data.EndedAt, event.Timestamp)
	return event
}

func TestWebhooksAreSignedRetriedAcrossARestartAndSentOnce(t *testing.T) {
	t.Parallel()
	receiver := newWebhookReceiver(t)
	env := append(receiver.env(), "GRAPHKEEP_METRICS_ACTOR=stranger", "GRAPHKEEP_LOG_LEVEL=debug")
	r := newRig(t, "", env...)
	r.await(r.submit()) // a run that went well has no event
	r.fragment()
	heal := breakTable(t, r.data, "node:Person")
	partial := r.await(r.submit())
	heal()

	require.Equal(t, partial.OperationID, receiver.next(receiver.refused).Data.OperationID)
	require.Equal(t, partial.OperationID, receiver.next(receiver.refused).Data.OperationID)
	r.awaitLine("the webhook's receiver answered 307")
	require.GreaterOrEqual(t, r.scrape("stranger")[`graphkeep_webhook_attempts_total{delivered="false"}`], 2.0)
	require.Zero(t, r.signal(syscall.SIGTERM))
	public := r.output()
	require.Contains(t, public, "the webhook's receiver cannot be reached")

	receiver.open.Store(true)
	r.serve(env...)
	event := receiver.next(receiver.accepted)
	require.Equal(t, "table.failed", event.Type)
	require.Equal(t, *partial, event.Data)
	workflowID := "notify-" + partial.OperationID
	require.NoError(t, r.awaitWorkflow(workflowID))
	delivery := r.temporal().GetWorkflow(t.Context(), workflowID, "").GetRunID()

	// Nobody looks this run up after the crash, and it has no workflow left.
	crashed := r.submitUntil(r.faults.stallBefore(writesFragment))
	r.kill()
	public += r.output()
	r.serve(env...)
	event = receiver.next(receiver.accepted)
	require.Equal(t, "operation.failed", event.Type)
	require.Equal(t, crashed, event.Data.OperationID)
	require.Equal(t, contract.StateInterrupted, event.Data.State)

	// The new process went past the first failure before it came to the second.
	require.Equal(t, delivery, r.temporal().GetWorkflow(t.Context(), workflowID, "").GetRunID())
	require.Empty(t, receiver.accepted)

	const allEvents = enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT
	history := r.temporal().GetWorkflowHistory(t.Context(), workflowID, "", false, allEvents)
	for history.HasNext() {
		event, err := history.Next()
		require.NoError(t, err)
		public += event.String()
	}
	require.Contains(t, public, "EVENT_TYPE_ACTIVITY_TASK_COMPLETED")
	for _, hidden := range []string{webhookSecret, webhookKey, webhookPath} {
		require.NotContains(t, public+r.output(), hidden)
	}
}

func TestAFrontEndSendsTheWebhookOfAWorkerThatHasNoAddress(t *testing.T) {
	t.Parallel()
	receiver, temporal := newWebhookReceiver(t), spareTemporal(t)
	receiver.open.Store(true)
	root := newRoot(t, 2)
	breakTable(t, graphAtRoot(t, root), "node:Person")
	front := serveRoot(t, root, receiver.env(), "--temporal", temporal, "--no-worker")
	worker := start(t, []string{"GRAPHKEEP_ROOT=" + root}, "worker", "--temporal", temporal)
	worker.awaitLine("msg=working")

	ended := runJSON[contract.OperationEnvelope](shell{t: t}.as("scheduler"), "optimize", "--target", front.API)
	require.Equal(t, *ended.Operation, receiver.next(receiver.accepted).Data)
	require.Contains(t, worker.awaitLine(`msg="table failed"`), "table=node:Person")
}
