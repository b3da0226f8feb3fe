package tracing

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// within returns a context under the span of a run or, if that is empty, of its task.
// Those two are sent only when the task has ended. Starting them here has the sampler decide alike in every process.
func (t *Tracer) within(task, run string) context.Context {
	ctx, _ := t.tracer.Start(named(context.Background(), task), "")
	if run != "" {
		ctx, _ = t.tracer.Start(named(ctx, run), "")
	}
	return named(ctx, "")
}

func (t *Tracer) start(ctx context.Context, operation, subject, task string, options ...trace.SpanStartOption) trace.Span {
	_, span := t.tracer.Start(ctx, strings.TrimSpace(operation+" "+subject), options...)
	span.SetAttributes(semconv.GenAIOperationNameKey.String(operation), semconv.GenAIConversationID(task))
	return span
}

// fail names only the kind of a failure: its message may quote a prompt or a file.
func fail(span trace.Span, kind string) {
	span.SetStatus(codes.Error, kind)
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
}

func tokens(input, cached, output int64) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.GenAIUsageInputTokensKey.Int64(input), semconv.GenAIUsageCacheReadInputTokensKey.Int64(cached), semconv.GenAIUsageOutputTokensKey.Int64(output),
	}
}

// Closed sends the spans of a task that has ended, and of its runs.
func (t *Tracer) Closed(task *pb.Report) {
	if t == nil {
		return
	}
	end := func(span trace.Span, outcome pb.Outcome, at time.Time) {
		word := strings.ToLower(report.Outcome(outcome))
		span.SetAttributes(attribute.String("errand.outcome", word))
		if outcome != pb.Outcome_OUTCOME_DELIVERED && outcome != pb.Outcome_OUTCOME_CANCELLED {
			fail(span, word)
		}
		span.End(trace.WithTimestamp(at))
	}
	id := task.GetId()
	root := t.start(named(context.Background(), id), "invoke_workflow", "task", id, trace.WithTimestamp(task.GetStartedAt().AsTime()))
	root.SetAttributes(attribute.String("errand.workspace", task.GetWorkspace()), attribute.String("errand.campaign", task.GetCampaign()), semconv.UserName(task.GetSubmittedBy()))
	end(root, task.GetOutcome(), task.GetEndedAt().AsTime())
	for _, run := range task.GetRuns() {
		span := t.start(named(t.within(id, ""), run.GetId()), "invoke_agent", run.GetAgent(), id, trace.WithTimestamp(run.GetQueuedAt().AsTime()))
		span.SetAttributes(tokens(run.GetInputTokens(), run.GetCachedTokens(), run.GetOutputTokens())...)
		span.SetAttributes(semconv.GenAIAgentName(run.GetAgent()), semconv.GenAIAgentID(run.GetId()), semconv.GenAIRequestModel(run.GetModel()),
			attribute.Int("errand.steps", int(run.GetSteps())), attribute.Int("errand.takeovers", int(run.GetTakeovers())))
		end(span, run.GetOutcome(), cmp.Or(run.GetEndedAt(), task.GetEndedAt()).AsTime())
	}
}

// Chat is one run's line to a model, as its spans name it.
type Chat struct{ Task, Run, Provider, Model string }

// Model returns a model whose every call, with its retries, is a span.
func (t *Tracer) Model(model loop.Model, chat Chat) loop.Model {
	if t == nil {
		return model
	}
	return tracedModel{t, model, chat}
}

type tracedModel struct {
	tracer *Tracer
	model  loop.Model
	chat   Chat
}

func (m tracedModel) Complete(ctx context.Context, request loop.Request) (*pb.Reply, error) {
	span := m.tracer.start(m.tracer.within(m.chat.Task, m.chat.Run), "chat", m.chat.Model, m.chat.Task, trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	span.SetAttributes(semconv.GenAIProviderNameKey.String(m.chat.Provider), semconv.GenAIRequestModel(m.chat.Model))
	reply, err := m.model.Complete(ctx, request)
	if usage := reply.GetUsage(); err == nil {
		span.SetAttributes(tokens(usage.GetInputTokens(), usage.GetCachedTokens(), usage.GetOutputTokens())...)
	} else {
		fail(span, "model_error")
	}
	return reply, err
}

// Tool carries a tool call out within a span.
func (t *Tracer) Tool(task, run string, call *pb.ToolCall, carryOut func() (*pb.ToolResult, error)) (*pb.ToolResult, error) {
	if t == nil {
		return carryOut()
	}
	span := t.start(t.within(task, run), "execute_tool", call.GetName(), task)
	defer span.End()
	span.SetAttributes(semconv.GenAIToolName(call.GetName()), semconv.GenAIToolCallID(call.GetId()))
	result, err := carryOut()
	if err != nil || result.GetFailed() {
		fail(span, "tool_error")
	}
	return result, err
}

// Gate carries an operation of the gate out within a span.
func (t *Tracer) Gate(request *pb.GateRequest, user string, carryOut func() (*pb.GateResponse, error)) (*pb.GateResponse, error) {
	if t == nil || request.GetTask() == "" {
		return carryOut()
	}
	name, message := "gate", request.ProtoReflect()
	if operation := message.WhichOneof(message.Descriptor().Oneofs().ByName("operation")); operation != nil {
		name += " " + string(operation.Name())
	}
	_, span := t.tracer.Start(t.within(request.GetTask(), ""), name, trace.WithAttributes(semconv.UserName(user)))
	defer span.End()
	response, err := carryOut()
	if err != nil || response.GetRefusal() != "" {
		fail(span, "refused")
	}
	return response, err
}
