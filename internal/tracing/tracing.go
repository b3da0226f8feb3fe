// Package tracing sends OpenTelemetry spans in the GenAI conventions. They hold no prompt and no file.
//
// A trace's id derives from its task's, and a run's span's from the run's. So
// every process knows its parent span, also one that takes a run over.
package tracing

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand/internal/version"
)

// KeyVariables may hold a collector's credentials.
var KeyVariables = []string{"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"}

// flushFor bounds what an absent collector adds to a command's exit.
const flushFor = 2 * time.Second

// Tracer is one process's spans. A nil *Tracer does nothing.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns nil unless the OTEL_ variables name a collector.
func FromEnvironment(log zerolog.Logger) (*Tracer, error) {
	if setting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	collector, err := newCollector()
	if err != nil {
		return nil, err
	}
	if setting("PROTOCOL") == "grpc" { // not an error: it may be meant for another program, beside an address that takes HTTP
		log.Warn().Msg("OTEL_EXPORTER_OTLP_PROTOCOL asks for gRPC, but errand sends http/protobuf: give it the collector's HTTP port, usually 4318")
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn().Err(err).Msg("traces are lost") }))
	exporter, err := otlptrace.New(context.Background(), collector)
	if err != nil {
		return nil, fmt.Errorf("set up traces: %w", err)
	}
	self, err := resource.New(context.Background(), resource.WithHost(), resource.WithProcessPID(),
		resource.WithAttributes(attribute.String("service.name", "errand"), attribute.String("service.version", version.String())), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self), sdk.WithIDGenerator(derivedIDs{}))
	return &Tracer{provider, provider.Tracer("errand")}, nil
}

// Close sends the spans that are left.
func (t *Tracer) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushFor)
		defer cancel()
		if err := t.provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}

// derivedIDs gives a span the ids that its context names, and otherwise a random one.
type derivedIDs struct{}

type nameKey struct{}

// named has the next span take the id of a task or a run.
func named(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, nameKey{}, id)
}

func (d derivedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	task, _ := ctx.Value(nameKey{}).(string)
	sum := sha256.Sum256([]byte(task))
	return trace.TraceID(sum[:16]), d.NewSpanID(ctx, trace.TraceID{})
}

func (derivedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) (id trace.SpanID) {
	if name, _ := ctx.Value(nameKey{}).(string); name != "" {
		sum := sha256.Sum256([]byte(name))
		return trace.SpanID(sum[16:24])
	}
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}
