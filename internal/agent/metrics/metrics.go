// Package metrics serves a role's health and its Prometheus metrics.
package metrics

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Metrics counts what one process does. A nil *Metrics counts nothing.
type Metrics struct {
	registry           *prometheus.Registry
	slots, busy        *prometheus.GaugeVec
	outcomes, tokens   *prometheus.CounterVec
	steps              *prometheus.HistogramVec
	retries, takeovers prometheus.Counter
}

// New returns metrics with a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &Metrics{
		registry: registry,
		slots:    with.NewGaugeVec(prometheus.GaugeOpts{Name: "errand_slots", Help: "Jobs that this process can hold."}, []string{"role"}),
		busy:     with.NewGaugeVec(prometheus.GaugeOpts{Name: "errand_busy_slots", Help: "Jobs that this process holds."}, []string{"role"}),
		outcomes: with.NewCounterVec(prometheus.CounterOpts{Name: "errand_runs_total", Help: "Runs of the tasks that this coordinator closed."},
			[]string{"agent", "outcome"}),
		steps: with.NewHistogramVec(prometheus.HistogramOpts{Name: "errand_run_steps", Help: "Steps per run of the tasks that this coordinator closed.",
			Buckets: []float64{1, 2, 3, 5, 10, 20, 50, 100, 200, 500}}, []string{"agent"}),
		tokens: with.NewCounterVec(prometheus.CounterOpts{Name: "errand_tokens_total", Help: "Tokens of this process's model calls. Input includes cached."},
			[]string{"kind"}),
		retries:   with.NewCounter(prometheus.CounterOpts{Name: "errand_retries_total", Help: "Model calls that this process made again."}),
		takeovers: with.NewCounter(prometheus.CounterOpts{Name: "errand_takeovers_total", Help: "Jobs that this process took from a holder that had fallen silent."}),
	}
}

// Offer records a role's slots.
func (m *Metrics) Offer(role string, slots int) {
	if m != nil {
		m.slots.WithLabelValues(role).Set(float64(slots))
		m.busy.WithLabelValues(role).Set(0)
	}
}

// Occupy adds to a role's busy slots.
func (m *Metrics) Occupy(role string, change float64) {
	if m != nil {
		m.busy.WithLabelValues(role).Add(change)
	}
}

// TookOver counts a claim on a journal whose holder had not let go.
func (m *Metrics) TookOver() {
	if m != nil {
		m.takeovers.Inc()
	}
}

// Recorded counts an event that this process stored.
func (m *Metrics) Recorded(event *pb.Event) {
	if m == nil {
		return
	}
	for _, usage := range []*pb.Usage{
		event.GetReplied().GetUsage(), event.GetRetried().GetUsage(), event.GetCompacted().GetUsage(), event.GetRunFinished().GetUsage(),
	} {
		m.tokens.WithLabelValues("input").Add(float64(max(0, usage.GetInputTokens())))
		m.tokens.WithLabelValues("output").Add(float64(max(0, usage.GetOutputTokens())))
		m.tokens.WithLabelValues("cached").Add(float64(max(0, usage.GetCachedTokens())))
	}
	if event.GetRetried() != nil {
		m.retries.Inc()
	}
	for _, run := range event.GetTaskClosed().GetRuns() {
		m.outcomes.WithLabelValues(run.GetAgent(), strings.ToLower(report.Outcome(run.GetOutcome()))).Inc()
		m.steps.WithLabelValues(run.GetAgent()).Observe(float64(run.GetSteps()))
	}
}

// WatchQueues adds the depth of every queue, read at each scrape.
func (m *Metrics) WatchQueues(b *bus.Bus) {
	if m != nil {
		m.registry.MustRegister(queues{
			bus:     b,
			jobs:    prometheus.NewDesc("errand_queue_jobs", "Jobs in a queue.", []string{"queue", "state"}, nil),
			stalled: prometheus.NewDesc("errand_queue_stalled_seconds", "While jobs wait, the time since one of their kind was last taken.", []string{"queue"}, nil),
		})
	}
}

type queues struct {
	bus           *bus.Bus
	jobs, stalled *prometheus.Desc
}

func (q queues) Describe(to chan<- *prometheus.Desc) { to <- q.jobs; to <- q.stalled }

func (q queues) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	depths, _ := q.bus.Depths(ctx) // while NATS is away the series are absent, not zero
	for _, depth := range depths {
		to <- prometheus.MustNewConstMetric(q.jobs, prometheus.GaugeValue, float64(depth.GetWaiting()), depth.GetName(), "waiting")
		to <- prometheus.MustNewConstMetric(q.jobs, prometheus.GaugeValue, float64(depth.GetHeld()), depth.GetName(), "held")
		to <- prometheus.MustNewConstMetric(q.stalled, prometheus.GaugeValue, depth.GetStalled().AsDuration().Seconds(), depth.GetName())
	}
}

// Handler serves /metrics, /healthz while the process lives, and /readyz while ready says so.
func (m *Metrics) Handler(ready func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		w.Write([]byte("ok\n"))
	})
	return mux
}
