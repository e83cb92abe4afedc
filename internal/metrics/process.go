// Package metrics is what Graphkeep tells Prometheus. What happens in a process
// is counted there. What the root holds is read from it at each scrape, and so is
// the same on every front end and after a restart. No label takes a request's text.
package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var (
	// process is not the library's default registry, to which any dependency may add.
	process = prometheus.NewRegistry()
	// durations reaches from 5 ms to five minutes.
	durations = prometheus.ExponentialBuckets(0.005, 4, 9)

	requests = promauto.With(process).NewCounterVec(prometheus.CounterOpts{
		Name: "graphkeep_http_requests_total", Help: "HTTP requests answered.",
	}, []string{"route", "status"})
	requestDurations = promauto.With(process).NewHistogramVec(prometheus.HistogramOpts{
		Name: "graphkeep_http_request_duration_seconds", Help: "Time taken to answer an HTTP request.", Buckets: durations,
	}, []string{"route"})
	firings = promauto.With(process).NewCounterVec(prometheus.CounterOpts{
		Name: "graphkeep_schedule_firings_total", Help: "Attempts to submit a schedule's operation, with the code of a refusal.",
	}, []string{"kind", "outcome", "code"})
	webhooks = promauto.With(process).NewCounterVec(prometheus.CounterOpts{
		Name: "graphkeep_webhook_attempts_total", Help: "Attempts to deliver a webhook.",
	}, []string{"delivered"})
)

func init() {
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	process.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "graphkeep_storage_retries_total", Help: "Requests to the object store that were repeated after a fault.",
	}, func() float64 { return float64(storage.Retries()) }))
	// Prometheus sees no increase in a series that starts at 1.
	webhooks.WithLabelValues("true")
	webhooks.WithLabelValues("false")
	for _, kind := range contract.OperationKind("").Values() {
		firings.WithLabelValues(kind, string(contract.FiringSubmitted), "")
		firings.WithLabelValues(kind, string(contract.FiringUnknown), "")
		for _, code := range []contract.ErrorCode{contract.CodeBadRequest, contract.CodeForbidden, contract.CodeConflict, contract.CodeTooManyRequests} {
			firings.WithLabelValues(kind, string(contract.FiringSkipped), string(code))
		}
	}
}

// CountRequest counts an answered request. pattern is empty if no route took it.
func CountRequest(method, pattern string, status int, took time.Duration) {
	route := "none"
	if pattern != "" {
		route = method + " " + pattern
	}
	requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	requestDurations.WithLabelValues(route).Observe(took.Seconds())
}

// CountFiring counts an attempt to submit a schedule's operation.
func CountFiring(kind contract.OperationKind, firing contract.Firing) {
	firings.WithLabelValues(string(kind), string(firing.Outcome), string(firing.Code)).Inc()
}

// CountWebhook counts an attempt to deliver one.
func CountWebhook(delivered bool) { webhooks.WithLabelValues(strconv.FormatBool(delivered)).Inc() }

// Handler serves this process's figures, and more.
func Handler(more ...prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(prometheus.Gatherers(append(slices.Clip(more), process)), promhttp.HandlerOpts{})
}
