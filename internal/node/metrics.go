package node

import (
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// metrics have no label that a pod could choose, such as a host name.
type metrics struct {
	registry                   *prometheus.Registry
	decisions, bytes, timeouts *prometheus.CounterVec
	pods                       *prometheus.GaugeVec
	policyRejected             prometheus.Gauge
	syncErrors, eventsLost     prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: "aisb_" + name + "_total", Help: help}
	}
	return &metrics{
		registry: registry,
		decisions: with.NewCounterVec(counter("decisions", "Decisions of the gates."),
			[]string{"namespace", "verdict", "kind"}),
		bytes: with.NewCounterVec(counter("bytes", "Bytes of connections that have ended."),
			[]string{"namespace", "direction"}),
		timeouts:   with.NewCounterVec(counter("timeouts", "Containers that ran out of time."), []string{"namespace"}),
		syncErrors: with.NewCounter(counter("sync_errors", "Passes over the node that failed, and were tried again.")),
		eventsLost: with.NewCounter(counter("events_lost", "Events that the API server did not take.")),
		pods: with.NewGaugeVec(prometheus.GaugeOpts{Name: "aisb_pods", Help: "Pods, by how they stand to their policy."},
			[]string{"state"}),
		policyRejected: with.NewGauge(prometheus.GaugeOpts{
			Name: "aisb_policy_rejected", Help: "1 while the ConfigMap's policy is not the node's.",
		}),
	}
}

func (m *metrics) count(namespace string, e gatelog.Entry) {
	switch e.Kind {
	case gatelog.Closed:
		m.bytes.WithLabelValues(namespace, "sent").Add(float64(max(e.Sent, 0)))
		m.bytes.WithLabelValues(namespace, "received").Add(float64(max(e.Received, 0)))
	case gatelog.DNS, gatelog.Connect, gatelog.UDP, gatelog.SNI, gatelog.Host, gatelog.Request:
		verdict := gatelog.Deny
		if e.Allowed() {
			verdict = gatelog.Allow
		}
		m.decisions.WithLabelValues(namespace, string(verdict), string(e.Kind)).Inc()
	}
}

func (m *metrics) setPods(counts map[string]int) {
	for _, state := range []string{stateCurrent, stateStale, stateCut} {
		m.pods.WithLabelValues(state).Set(float64(counts[state]))
	}
}

func (m *metrics) handler(ready *atomic.Bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "the node is not set up yet; the agent's log says why", http.StatusServiceUnavailable)
		}
	})
	return mux
}
