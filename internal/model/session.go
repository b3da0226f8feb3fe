package model

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	bytesPerToken = 4
	// The output limits that errand chooses where an API requires one. Every Claude model takes the shorter.
	longReply, shortReply = 32_000, 4096
	// drainTimeout is how long a finished stream gets to end, so that its connection can be used again.
	drainTimeout = 250 * time.Millisecond
)

var errIdle = errors.New("idle")

// Session is one run's line to a model. It is not safe for concurrent use.
type Session struct {
	model       *served
	alias       config.Model
	window      int
	price       *price
	idleTimeout time.Duration
	retry       Retry

	// affordable is the output limit that the budget leaves for the attempt under way, or zero for none.
	affordable int
	// outputLimit is that of the latest attempt, and budgeted holds if the budget set it.
	outputLimit int
	budgeted    bool
	// longCache holds while requests ask for Claude's one-hour cache.
	longCache bool
	ownQuirks wire.Quirks
	body      wire.Body
	// refusedTools are those of MCP servers that the provider does not take.
	refusedTools []string
}

var _ loop.Model = (*Session)(nil)

// Chosen says which model the request meant. The endpoint is its name in the
// configuration, or the host of the default one.
func (s *Session) Chosen() *pb.ModelChosen {
	e := s.model.endpoint
	return &pb.ModelChosen{Id: s.alias.ID, Endpoint: cmp.Or(e.name, e.url.Host), ContextWindow: int32(min(s.window, largestWindow))}
}

// Warning is what people should know of the model before it starts, or empty.
func (s *Session) Warning() string {
	if !s.model.dropsTools.Load() {
		return ""
	}
	return "llama.cpp says that this model's chat template has no place for tools, so the model may never see them. " +
		"Start llama-server with --jinja, and a --chat-template-file that has tools"
}

// Provider names the maker of the API that the model is called through, as OpenTelemetry does.
func (s *Session) Provider() string {
	if s.model.quirks().Has(wire.UseMessages) {
		return "anthropic"
	}
	return "openai"
}

var trainedOnPatches = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(^|/)gpt-([5-9]|[1-2]\d)\b`) })

// EditsByPatch reports whether the model is to get apply_patch.
func (s *Session) EditsByPatch() bool {
	return s.alias.EditFormat == "patch" || s.alias.EditFormat == "" && trainedOnPatches().MatchString(s.alias.ID)
}

// Complete implements loop.Model.
func (s *Session) Complete(ctx context.Context, request loop.Request) (*pb.Reply, error) {
	limiter, budget, hint := s.model.endpoint.limiter, budget{Retry: s.retry}, ""
	wanted := cmp.Or(request.Wanted, ctx)
	var discarded *pb.Usage
	for attempt := 1; ; attempt++ {
		known := s.model.quirks()
		s.longCache = request.LongWaits && known.Has(wire.Claude) && !known.Has(wire.NoLongCache)
		if err := s.reserve(request, discarded); err != nil {
			return nil, err
		}
		slot, err := limiter.acquire(wanted, request.Bulk, request.Queued)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		reply, f := s.attempt(ctx, request, hint)
		limiter.release(slot, f)
		if f == nil {
			return reply, nil
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if f.kind == crowded && slot.alone {
			f.kind, f.is, f.advice = broken, loop.ErrOverflow, windowAdvice
		}
		s.learn(f)
		wait, again := budget.allow(f, time.Since(began))
		if !again {
			return nil, s.giveUp(f, attempt, reply.GetUsage())
		}
		retried := &pb.Retried{Cause: f.cause, Attempt: int32(attempt), Delay: durationpb.New(wait), Usage: reply.GetUsage()}
		if err := pause(wanted, request, retried); err != nil {
			return nil, err
		}
		hint, discarded = cmp.Or(f.hint, hint), reply.GetUsage()
	}
}

func (s *Session) reserve(request loop.Request, discarded *pb.Usage) (err error) {
	if request.Reserve != nil {
		s.affordable, err = request.Reserve(discarded)
	}
	return err
}

func pause(ctx context.Context, request loop.Request, retried *pb.Retried) error {
	if request.Retried != nil {
		if err := request.Retried(retried); err != nil {
			return err
		}
	}
	if contexts.Sleep(ctx, retried.GetDelay().AsDuration()) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (s *Session) learn(f *fault) {
	s.ownQuirks |= f.quirk & runQuirks
	s.model.learnt.Or(uint32(f.quirk &^ runQuirks))
	if f.window > 0 {
		s.window = min(s.window, f.window)
		s.model.window.set(window{f.window, "an overflow error"})
	}
}

func (s *Session) giveUp(f *fault, attempts int, usage *pb.Usage) error {
	message := fmt.Sprintf("%s at %s: %s.", s.alias.ID, s.model.endpoint.url, strings.TrimRight(f.cause, "."))
	if f.kind != fatal && f.after > 0 {
		message += fmt.Sprintf(" The server asks for a wait of %s.", f.after.Round(time.Second))
	}
	if f.kind != fatal && attempts > 1 {
		message += fmt.Sprintf(" Gave up after %d attempts.", attempts)
	}
	return &loop.ModelError{Kind: f.is, Message: strings.TrimSpace(message + " " + f.advice), Usage: usage, Window: f.window}
}

func (s *Session) settings(request loop.Request) wire.Settings {
	q := s.model.quirks() | s.ownQuirks
	if s.alias.Images != nil && !*s.alias.Images {
		q |= wire.NoImages
	}
	settings := wire.Settings{
		Model: s.alias.ID, MaxOutputTokens: s.alias.MaxOutputTokens, ReasoningEffort: s.alias.ReasoningEffort,
		Quirks: q, Origin: s.model.origin(q), OmittedImages: wire.OmittedImages(request.History), LongCache: s.longCache,
	}
	if q.Has(wire.UseMessages) && settings.MaxOutputTokens == 0 { // it must be sent, and must fit beside a full history
		wanted := longReply
		if s.alias.ReasoningEffort == "xhigh" || s.alias.ReasoningEffort == "max" { // thinking counts against it
			wanted *= 2
		}
		settings.MaxOutputTokens = min(wanted, max(shortReply, s.window/5))
		if q.Has(wire.ShortReplies) {
			settings.MaxOutputTokens = shortReply
		}
	}
	s.outputLimit, s.budgeted = s.limitOutput(settings.MaxOutputTokens)
	settings.MaxOutputTokens = s.outputLimit
	// Many servers of Chat Completions turn a schema into a grammar that leaves no way to call a tool.
	besideTools := q.Has(wire.UseMessages|wire.UseResponses) || s.model.endpoint.runsOpenAI()
	if !q.Has(wire.NoSchema) && (besideTools || request.Misfit || len(request.Tools) == 0) {
		settings.Schema = request.Schema
	}
	return settings
}

// limitOutput lowers an output limit, which may be zero for none, to what the budget leaves.
func (s *Session) limitOutput(usual int) (limit int, budgeted bool) {
	affordable := s.affordable
	if affordable == 0 || usual > 0 && usual <= affordable {
		return usual, false
	}
	return min(affordable, cmp.Or(int(s.model.maxOutput.Load()), affordable)), true
}

// Price returns how to put a price on usage, or nil if the model's is unknown.
func (s *Session) Price() func(*pb.Usage) float64 {
	if s.price == nil {
		return nil
	}
	return func(usage *pb.Usage) float64 {
		if usage.GetInputTokens() > longContext && s.model.endpoint.isOpenAI() && s.alias.InputPrice == nil {
			return s.price.long().of(usage)
		}
		if s.longCache {
			return s.price.withLongCache().of(usage)
		}
		return s.price.of(usage)
	}
}

// attempt makes one request. With a fault, the reply is good for its usage only.
func (s *Session) attempt(ctx context.Context, request loop.Request, hint string) (*pb.Reply, *fault) {
	if len(s.refusedTools) > 0 {
		request.Tools = slices.DeleteFunc(slices.Clone(request.Tools), func(each loop.Tool) bool { return slices.Contains(s.refusedTools, each.Name) })
	}
	settings := s.settings(request)
	codec := codecFor(settings.Quirks)
	payload, err := s.body.Payload(codec, settings, request, hint)
	if err != nil {
		return nil, &fault{kind: fatal, cause: "an image could not be read: " + err.Error()}
	}
	// A refusal cannot be mended by leaving out what was not sent.
	q := settings.Quirks
	if s.body.Images.Bytes == 0 {
		q |= wire.NoImages
	}
	if !settings.LongCache {
		q |= wire.NoLongCache
	}
	if settings.Schema == "" {
		q |= wire.NoSchema
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := watch(s.model.endpoint, s.idleTimeout, func() { cancel(errIdle) })
	defer idle.stop()

	response, err := s.model.endpoint.do(ctx, http.MethodPost, codec.Path(), payload)
	if err != nil {
		return nil, cmp.Or(s.silence(ctx), s.model.endpoint.unanswered(err))
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := readRefusal(response)
		if name := refusal.refusedTool(request.Tools); name != "" {
			s.refusedTools, s.body = append(s.refusedTools, name), wire.Body{}
			return nil, &fault{kind: adaptable, cause: "leaving out the tool " + name + " after " + refusal.cause(s.model.endpoint)}
		}
		if ceiling := refusal.outputCeiling(s.outputLimit); s.budgeted && ceiling > 0 {
			s.model.maxOutput.Store(int64(ceiling))
			return nil, &fault{kind: adaptable, cause: "asking for a shorter reply after " + refusal.cause(s.model.endpoint)}
		}
		return nil, s.model.refused(refusal, q)
	}
	streamed := request.Streamed
	if streamed == nil {
		streamed = func(string, string) {}
	}
	got := wire.Assemble(response.Body, codec.Decoder(streamed), idle, newCallID)
	silence := s.silence(ctx)
	defer time.AfterFunc(drainTimeout, func() { cancel(nil) }).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, wire.MaxStrayBytes) // a failure costs the connection only

	s.account(got, payload.Size()-s.body.Images.Bytes+s.body.Images.Tokens*bytesPerToken)
	switch {
	case got.Failure != "":
		return got.Reply, s.model.refused(streamRefusal(got.Failure, response.Header), q)
	case got.Finish == "" && silence != nil:
		return got.Reply, silence
	case got.Reply.Echo != nil:
		got.Reply.Origin, got.Reply.BoundTo = settings.Origin, s.body.Binding(hint)
	}
	return got.Reply, s.judge(got, request.Tools)
}

// silence is the fault of an attempt that the idle timeout ended, or nil.
func (s *Session) silence(ctx context.Context) *fault {
	if !errors.Is(context.Cause(ctx), errIdle) {
		return nil
	}
	return &fault{kind: broken, cause: fmt.Sprintf("the model sent nothing for %s", s.idleTimeout), advice: "Raise --idle-timeout if it is only slow."}
}

// account estimates the usage of a reply that came without any, and prices it.
func (s *Session) account(got wire.Assembly, requestBytes int) {
	reply := got.Reply
	if reply.Usage == nil {
		size := len(reply.GetText()) + len(reply.GetThinking())
		for _, call := range reply.GetCalls() {
			size += len(call.GetName()) + len(call.GetArguments())
		}
		if got.Events == 0 || (size == 0 && got.Failure != "") {
			return // no sign that a model ran
		}
		reply.Usage = &pb.Usage{
			InputTokens:  int64(requestBytes / bytesPerToken),
			OutputTokens: int64((size + bytesPerToken - 1) / bytesPerToken),
			Estimated:    true,
		}
	}
	// Other gateways have a field of that name too, in units of their own.
	if billed := s.model.endpoint.url.Hostname() == "openrouter.ai" && s.alias.InputPrice == nil && reply.Usage.GetCostUsd() > 0; !billed {
		reply.Usage.CostUsd = nil
	}
	if s.price != nil && reply.Usage.CostUsd == nil {
		reply.Usage.CostUsd = new(s.Price()(reply.Usage))
	}
}

// newCallID makes nine letters and digits, the one form that every server accepts.
func newCallID() string { return rand.Text()[:9] }
