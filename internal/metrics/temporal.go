package metrics

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// sdkLabels are the SDK's tags that are kept. It varies its tags within one
// metric, so each has all of these, and Prometheus drops the empty ones.
var sdkLabels = [...]string{"operation", "status_code", "workflow_type", "activity_type", "worker_type", "poller_type", "failure_reason"}

const sdkHelp = "A figure of the Temporal SDK."

// sdkVectors holds each of the SDK's metrics by name, from its first use.
var sdkVectors sync.Map

// Temporal returns the handler that takes in the Temporal SDK's figures.
func Temporal() client.MetricsHandler { return sdk{} }

// sdk is the values of sdkLabels.
type sdk [len(sdkLabels)]string

func (s sdk) WithTags(tags map[string]string) client.MetricsHandler {
	for name, value := range tags {
		if i := slices.Index(sdkLabels[:], name); i >= 0 {
			s[i] = value
		}
	}
	return s
}

func vector[V prometheus.Collector](name string, create func(name string) V) V {
	if known, ok := sdkVectors.Load(name); ok {
		return known.(V)
	}
	created := create(name)
	// A metric that cannot be registered at all is only left out.
	if raced, ok := errors.AsType[prometheus.AlreadyRegisteredError](process.Register(created)); ok {
		created = raced.ExistingCollector.(V)
	}
	sdkVectors.Store(name, created)
	return created
}

func (s sdk) Counter(name string) client.MetricsCounter {
	return counter{vector(name+"_total", func(name string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: sdkHelp}, sdkLabels[:])
	}).WithLabelValues(s[:]...)}
}

func (s sdk) Gauge(name string) client.MetricsGauge {
	return gauge{vector(name, func(name string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: sdkHelp}, sdkLabels[:])
	}).WithLabelValues(s[:]...)}
}

func (s sdk) Timer(name string) client.MetricsTimer {
	return timer{vector(name+"_seconds", func(name string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: sdkHelp, Buckets: durations}, sdkLabels[:])
	}).WithLabelValues(s[:]...)}
}

type (
	counter struct{ to prometheus.Counter }
	gauge   struct{ to prometheus.Gauge }
	timer   struct{ to prometheus.Observer }
)

func (c counter) Inc(n int64)             { c.to.Add(float64(max(n, 0))) }
func (g gauge) Update(value float64)      { g.to.Set(value) }
func (t timer) Record(took time.Duration) { t.to.Observe(took.Seconds()) }
