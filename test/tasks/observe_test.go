package tasks

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/agent/metrics"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/tracing"
	"github.com/errand/errand/test/rig"
)

func TestATaskIsOneTraceThroughATakeover(t *testing.T) {
	var mu sync.Mutex
	var spans []*otlp.Span
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		batch := new(otlp.TracesData)
		if r.URL.Path != "/v1/traces" || r.Header.Get("Authorization") != "Bearer x=" || proto.Unmarshal(body, batch) != nil ||
			bytes.Contains(body, []byte("secret")) || bytes.Contains(body, []byte("a.txt")) {
			t.Errorf("the collector got %q", body)
		}
		mu.Lock()
		defer mu.Unlock()
		spans = append(spans, batch.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()...)
	}))
	defer site.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", site.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "tenant=a, authorization=Bearer%20x=")

	held := newLatch()
	r := rig.Idle(t, held.at(1, steps(edit("a.txt", "alpha", "secret"), say("A secret."))), t.TempDir())
	r.Lease = time.Second
	var stops []func()
	counted := metrics.New()
	launch := func(pick func(system.Roles) system.Roles) *bus.Bus {
		tracer, err := tracing.FromEnvironment(zerolog.Nop())
		r.Must(err)
		b := r.Connect(bus.Options{})
		all := r.Roles(b)
		all.Coordinator.Tracer, all.Worker.Tracer, all.Toolhost.Tracer, all.Worker.Metrics = tracer, tracer, tracer, counted
		running := r.Start(pick(all))
		stops = append(stops, func() { _ = running.Stop(); tracer.Close() })
		return b
	}
	worker := func(all system.Roles) system.Roles { return system.Roles{Worker: all.Worker, Pool: all.Pool} }
	launch(func(all system.Roles) system.Roles { return system.Roles{Coordinator: all.Coordinator} })
	launch(func(all system.Roles) system.Roles { return system.Roles{Toolhost: all.Toolhost} })
	dying := launch(worker)
	id := r.Submit(r.Task("build", "a secret", "**"))
	held.wait(r)
	dying.Close()
	held.open()
	launch(worker)
	r.Wait(id)
	for _, stop := range stops {
		stop()
	}

	names := map[string]string{"": "nothing"}
	for _, span := range spans {
		names[string(span.GetSpanId())] = span.GetName()
	}
	var tree []string
	for _, span := range spans {
		equal(t, "the trace", string(span.GetTraceId()), string(spans[0].GetTraceId()))
		tree = append(tree, fmt.Sprint(span.GetName(), " in ", names[string(span.GetParentSpanId())]))
	}
	slices.Sort(tree)
	equal(t, "spans", strings.Join(slices.Compact(tree), "\n"), `chat scripted in invoke_agent build
execute_tool edit_file in invoke_agent build
gate accept in invoke_workflow task
gate describe in invoke_workflow task
gate propose in invoke_workflow task
invoke_agent build in invoke_workflow task
invoke_workflow task in nothing`)
	page := httptest.NewRecorder()
	counted.Handler(nil).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	equal(t, "a takeover is counted", strings.Contains(page.Body.String(), "\nerrand_takeovers_total 1\n"), true)
}
