package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

var errCrash = errors.New("crashed")

// world is all that a loop depends on, but for the model: a journal in memory, and tools that answer from their names.
type world struct {
	events []*pb.Event
	// crashAt is the number of events at which the journal fails, or zero.
	crashAt int
	halt    *loop.Halt
	model   *scripted.Server
}

func (w *world) Append(_ context.Context, event *pb.Event) error {
	if len(w.events) == w.crashAt {
		return errCrash
	}
	w.events = append(w.events, event)
	return nil
}

func (w *world) Hear(context.Context, *loop.State) (*pb.Heard, error) { return nil, nil }

func (w *world) Call(ctx context.Context, state *loop.State) (results []*pb.ToolResult, err error) {
	for _, call := range state.Pending {
		result := &pb.ToolResult{CallId: call.GetId(), Name: call.GetName(), Output: "ok"}
		switch call.GetName() {
		case "edit":
			result.Changes = []*pb.FileChange{{Path: "a", Hash: "1"}}
		case "revert":
			result.Changes = []*pb.FileChange{{Path: "a"}}
		case "fail":
			result.Failed = true
		case "give_up":
			result.GaveUp = "It cannot be done."
		case "stopped":
			w.halt.Request(pb.StopReason_STOP_REASON_STOPPED)
			<-ctx.Done()
			return nil, ctx.Err()
		case "spent":
			w.halt.Request(pb.StopReason_STOP_REASON_TOKEN_LIMIT)
		}
		results = append(results, result)
	}
	return results, nil
}

// begin starts a run whose model calls these tools, one to a step, and then answers.
func begin(expects pb.Expectation, tools string) *world {
	var replies []scripted.Reply
	for name := range strings.FieldsSeq(tools) {
		replies = append(replies, scripted.Call(name, nil))
	}
	started := &pb.RunStarted{Prompt: "Work.", Tools: []string{"read"}, Expects: expects, MaxSteps: 10, MaxTokens: loop.NoLimit}
	return &world{
		events: []*pb.Event{{Kind: &pb.Event_RunStarted{RunStarted: started}}}, halt: loop.NewHalt(),
		model: scripted.New(scripted.Steps(append(replies, scripted.Say("Done."))...)),
	}
}

// advance replays the journal and carries the run on, as a new holder does.
func (w *world) advance(t *testing.T) (*loop.State, error) {
	server := httptest.NewServer(w.model)
	defer server.Close()
	models, err := model.NewRegistry(model.Options{
		Config: new(config.File), Default: scripted.Model, BaseURL: server.URL + "/v1", APIKey: "sk-test", ContextWindow: 100_000, Concurrency: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer models.Close()
	session, err := models.Open(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	state := new(loop.State)
	for _, event := range w.events {
		state.Apply(event)
	}
	l := loop.Loop{
		State: state, Recorder: w, Model: session, Window: 100_000, Toolbox: w, Inbox: w, Halt: w.halt, Drain: t.Context(),
		Tools: []loop.Tool{{Name: "read", Schema: `{"type":"object"}`}},
	}
	return state, l.Advance(t.Context())
}

func summary(state *loop.State) string {
	return strings.NewReplacer("OUTCOME_", "", "STOP_REASON_", "").Replace(
		fmt.Sprintf("%s %s steps=%d files=%d", state.Outcome(), state.Finished.GetReason(), state.Steps, len(state.Draft)))
}

const answer, proposals = pb.Expectation_EXPECTATION_ANSWER, pb.Expectation_EXPECTATION_PROPOSALS

func TestTheOutcomeComesFromWhatWasDone(t *testing.T) {
	for _, c := range []struct {
		expects     pb.Expectation
		tools, want string
	}{
		{answer, "read", "DELIVERED ANSWERED steps=2 files=0"},
		{answer, "", "EMPTY ANSWERED steps=2 files=0"},
		{answer, "fail", "EMPTY ANSWERED steps=3 files=0"},
		{proposals, "read edit", "DELIVERED ANSWERED steps=3 files=1"},
		{proposals, "edit revert", "EMPTY ANSWERED steps=4 files=0"},
		{proposals, "edit give_up read", "PARTIAL GAVE_UP steps=2 files=1"},
		{proposals, "edit stopped read", "CANCELLED STOPPED steps=2 files=1"},
		{proposals, "edit spent read", "PARTIAL TOKEN_LIMIT steps=2 files=1"},
		{answer, strings.Repeat("read ", 9), "PARTIAL LOOPING steps=6 files=0"},
		{answer, "a b c d e f g h i j k", "PARTIAL STEP_LIMIT steps=10 files=0"},
	} {
		state, err := begin(c.expects, c.tools).advance(t)
		if got := summary(state); err != nil || got != c.want {
			t.Errorf("%q: got %s (%v), want %s", c.tools, got, err, c.want)
		}
	}
}

func TestACrashAtAnyEventCostsAtMostOneModelCall(t *testing.T) {
	const tools = "read edit read"
	whole := begin(proposals, tools)
	want, _ := whole.advance(t)
	for at := 1; at < len(whole.events); at++ {
		w := begin(proposals, tools)
		w.crashAt = at
		if _, err := w.advance(t); !errors.Is(err, errCrash) {
			t.Fatalf("event %d: %v", at, err)
		}
		w.crashAt = 0
		got, err := w.advance(t)
		repeated := len(w.model.Requests()) - len(whole.model.Requests())
		if err != nil || summary(got) != summary(want) || len(got.History) != len(want.History) || !slices.Contains([]int{0, 1}, repeated) {
			t.Errorf("event %d: got %s with %d calls repeated (%v)", at, summary(got), repeated, err)
		}
	}
}

func (*world) Verify(context.Context, *loop.State) (*pb.ToolResult, error) {
	return new(pb.ToolResult), nil
}

func (*world) SideEffectFree(calls []*pb.ToolCall) bool { return calls[0].GetName() == "read" }
