package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// reader reads ever further into long.txt, and answers after so many steps.
func reader(length, lines int) scripted.Script {
	return func(_ context.Context, q *request) reply {
		if q.Step() >= length {
			return say("Read it all.")
		}
		return call("read_file", args{"file_path": "long.txt", "offset": q.Step() + 1, "limit": lines})
	}
}

func withLongFile(r *rig.Rig) { r.Put("long.txt", strings.Repeat(strings.Repeat("x", 70)+"\n", 2000)) }

func TestThereIsNoStepCap(t *testing.T) {
	r := rig.New(t, reader(500, 1), withLongFile)
	run := r.Run(r.Task("explore", "look")).GetRuns()[0]
	equal(t, "steps", run.GetSteps(), 501)
	equal(t, "results in the last request", len(lastAsked(r, "look").Results()), 500)
}

func TestALimitKeepsTheWorkAndIsNotSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		limits *pb.Limits
		then   scripted.Script
		ending string
		most   int
	}{
		"steps":         {&pb.Limits{Steps: 4}, reader(1000, 1), "PARTIAL STEP_LIMIT", 4},
		"tokens":        {&pb.Limits{Tokens: 20_000}, reader(1000, 50), "PARTIAL TOKEN_LIMIT", 10},
		"repeat":        {nil, steps(read("b.txt")), "PARTIAL LOOPING", 16},
		"cycle of five": {nil, func(_ context.Context, q *request) reply { return read(fmt.Sprint(q.Step() % 5)) }, "PARTIAL LOOPING", 16},
		"cut replies":   {nil, steps(reply{Finish: "length", Calls: []scripted.ToolCall{{Name: "write_file", Arguments: `{"file_path": "b.t`}}}), "PARTIAL TRUNCATED", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, func(ctx context.Context, q *request) reply {
				if q.Step() == 0 {
					return edit("a.txt", "alpha", "A")
				}
				return c.then(ctx, q)
			}, withLongFile)
			task := r.Task("build", "change", "**")
			task.Limits = c.limits
			ended := r.Run(task)
			equal(t, "ending", ending(ended.GetRuns()[0]), c.ending)
			equal(t, "proposals", states(ended), "a.txt awaiting approval")
			if got := int(ended.GetRuns()[0].GetSteps()); got > c.most {
				t.Errorf("%d steps, want at most %d", got, c.most)
			}
			if strings.Contains(c.ending, "LOOPING") {
				equal(t, "warnings", strings.Count(lastAsked(r, "change").Heard(), "You are repeating"), 1)
			}
		})
	}
}

func TestTheTimeLimitEndsAModelCallThatNeverDoes(t *testing.T) {
	r := rig.New(t, newLatch().at(0, steps(say("Never."))))
	task := r.Task("explore", "look")
	task.Limits = &pb.Limits{Time: durationpb.New(100 * time.Millisecond)}
	ended := r.Run(task)
	equal(t, "outcome", ended.GetOutcome(), pb.Outcome_OUTCOME_PARTIAL)
	equal(t, "answer", ended.GetAnswer(), "")
}

func TestTheBudgetAndTheAgentLimitCoverTheWholeTask(t *testing.T) {
	scripts := cast{"lead": acceptingLead(spawn("explore", "0"), spawn("explore", "1"), spawn("explore", "2"))}
	scripts["0"], scripts["1"] = reader(1000, 50), reader(1000, 50)
	r := rig.New(t, scripts.play, withLongFile)
	task := r.Task("", "lead")
	task.Limits = &pb.Limits{Tokens: 100_000, Agents: 2}
	ended := r.Run(task)
	equal(t, "runs", len(ended.GetRuns()), 3)
	var sent int64
	for _, q := range r.Model.Requests() {
		sent += int64(len(q.Body)/4 + 20)
	}
	equal(t, "tokens", ended.GetInputTokens()+ended.GetOutputTokens(), sent)
	equal(t, "the cost is known", ended.CostUsd != nil, false)
	for _, run := range ended.GetRuns() {
		equal(t, run.GetDescription(), ending(run), "PARTIAL TOKEN_LIMIT")
	}
}

// throttled asks for a wait that is longer than any test's patience.
func throttled() reply {
	refusal := scripted.Refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "Slow down.")
	refusal.Header = http.Header{"Retry-After": {"500"}}
	return refusal
}

func waitsToRetry(task *pb.Report) bool {
	return slices.ContainsFunc(task.GetRuns(), func(run *pb.Run) bool { return run.GetRetries() > 0 })
}

func TestASpentBudgetEndsAWaitToRetry(t *testing.T) {
	held := newLatch()
	r := rig.New(t, cast{
		"lead":    acceptingLead(spawn("explore", "waiter"), spawn("explore", "spender")),
		"waiter":  steps(throttled()),
		"spender": held.at(0, reader(1000, 500)),
	}.play, withLongFile)
	task := r.Task("", "lead")
	task.Limits = &pb.Limits{Tokens: 50_000}
	id := r.Submit(task)
	r.Until(id, waitsToRetry)
	held.open()
	equal(t, "ending", ending(r.Wait(id).GetRuns()[1]), "PARTIAL TOKEN_LIMIT")
	equal(t, "requests", len(asked(r, "waiter")), 1)
}

func TestADrainEndsAWaitToRetry(t *testing.T) {
	r := rig.Idle(t, func(_ context.Context, q *request) reply {
		if q.Key == "first" {
			return throttled()
		}
		return say("Done.")
	}, t.TempDir())
	start(r, "toolhost", "t")
	first := start(r, "coordinator", "first")
	id := r.Submit(r.Task("", "lead"))
	r.Until(id, waitsToRetry)
	defer context.AfterFunc(r.Ctx, func() { _ = first.Stop() })() // so that a hang fails the test
	r.Must(first.Drain())
	start(r, "coordinator", "second")
	equal(t, "answer", r.Wait(id).GetAnswer(), "Done.")
	equal(t, "who asked", keys(asked(r, "lead")), "first second")
}

func TestCompactionKeepsThePromptTheDraftAndTheLatestStep(t *testing.T) {
	const windowBytes = 48_000
	for name, window := range map[string]int32{"before the window is full": windowBytes / 4, "after an overflow error": 0} {
		t.Run(name, func(t *testing.T) {
			var refused atomic.Int32
			r := rig.New(t, func(ctx context.Context, q *request) reply {
				switch {
				case len(q.Body) > windowBytes:
					refused.Add(1)
					return scripted.Refuse(http.StatusBadRequest, "context_length_exceeded", "Too long.")
				case len(q.Tools) == 0:
					return say("A summary.")
				case q.Step() == 0:
					return edit("a.txt", "alpha", "A")
				case q.Step() == 20: // one step that alone is larger than the window
					return together(read("long.txt"), call("read_file", args{"file_path": "long.txt", "offset": 900}))
				}
				return reader(30, 60)(ctx, q)
			}, withLongFile)
			task := r.Task("build", "change", "**")
			task.ContextWindow = window
			run := r.Run(task).GetRuns()[0]
			equal(t, "steps", run.GetSteps(), 31)
			equal(t, "the file", r.Get("a.txt"), "A\n")
			equal(t, "the server refused a request", refused.Load() > 0, window == 0)
			contains(t, "the last request", lastAsked(r, "change").Heard(), "A summary.", "these files: a.txt")
		})
	}
}

func TestACompactedLeadStillKnowsWhatRunsAndHearsItOnce(t *testing.T) {
	slow := newLatch()
	r := rig.New(t, cast{
		"part": slow.at(1, steps(read("a.txt"), say("the-finding"))),
		"lead": func(ctx context.Context, q *request) reply {
			switch {
			case q.Step() == 0:
				return spawn("explore", "part")
			case strings.Contains(q.Heard(), "is running"):
				slow.open()
				return say("Waiting.")
			}
			return reader(30, 60)(ctx, q)
		},
	}.play, withLongFile)
	task := r.Task("", "lead")
	task.ContextWindow = 12_000
	equal(t, "the lead compacted", r.Run(task).GetRuns()[0].GetCompactions() > 0, true)
	equal(t, "times heard", strings.Count(lastAsked(r, "lead").Heard(), "the-finding"), 1)
}

func TestResultsThatArriveTogetherReachTheLeadWhole(t *testing.T) {
	const parts = 8
	held := newLatch()
	scripts := cast{}
	var spawns []reply
	for i := range parts {
		name := fmt.Sprint("part ", i)
		scripts[name] = steps(read("a.txt"), say(strings.Repeat("finding ", 1500)+"end of "+name))
		spawns = append(spawns, spawn("explore", name))
	}
	scripts["lead"] = held.at(1, func(_ context.Context, q *request) reply {
		if len(q.Messages) == 1 {
			return together(spawns...)
		}
		return say("Done.")
	})
	r := rig.New(t, scripts.play)
	task := r.Task("", "lead")
	task.ContextWindow = 32_000
	id := r.Submit(task)
	r.Until(id, func(task *pb.Report) bool {
		return len(task.GetRuns()) > parts && !slices.ContainsFunc(task.GetRuns()[1:], func(run *pb.Run) bool { return run.GetEndedAt() == nil })
	})
	held.open()
	equal(t, "outcome", r.Wait(id).GetOutcome(), pb.Outcome_OUTCOME_DELIVERED)
	for i := range parts {
		end := fmt.Sprint("end of part ", i)
		equal(t, "the lead read the "+end, slices.ContainsFunc(asked(r, "lead"), func(q *request) bool { return strings.Contains(q.Heard(), end) }), true)
	}
}

func TestALeadCanReviewADiffThatIsLargerThanItsWindow(t *testing.T) {
	nextPage := regexp.MustCompile(`offset (\d+)`)
	var id string
	r := rig.New(t, cast{
		"big": steps(together(call("read_file", args{"file_path": "long.txt", "limit": 1}), call("delete_file", args{"file_path": "long.txt"})), say("Done.")),
		"lead": func(_ context.Context, q *request) reply {
			id = cmp.Or(id, proposalID.FindString(q.Heard()))
			last := q.Messages[len(q.Messages)-1].Text
			switch offset := nextPage.FindStringSubmatch(last); {
			case len(q.Messages) == 1:
				return spawn("build", "big")
			case id == "" || strings.Contains(last, "applied"):
				return say("Done.")
			case offset != nil:
				return call("read_proposal", args{"id": id, "offset": json.Number(offset[1])})
			}
			return call("accept_proposal", args{"id": id})
		},
	}.play, withLongFile)
	task := r.Task("", "lead", "**")
	task.ContextWindow, task.Limits = 24_000, &pb.Limits{Tokens: 500_000}
	equal(t, "proposals", states(r.Run(task)), "long.txt applied")
}

// counted is a reply with the usage that a test chooses.
func counted(delta, finish string, input, output int) reply {
	const chunk = `data: {"choices":[{"delta":{%s},"finish_reason":%q}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}` + "\n\ndata: [DONE]\n\n"
	return reply{Raw: fmt.Sprintf(chunk, delta, finish, input, output)}
}

// readDelta reads long.txt from a line on.
func readDelta(line int) string {
	return fmt.Sprintf(`"tool_calls":[{"index":0,"id":"c%d","function":{"name":"read_file","arguments":"{\"path\":\"long.txt\",\"offset\":%[1]d,\"limit\":50}"}}]`, line)
}

func TestTheCallsOfACompactionCountHoweverItEnds(t *testing.T) {
	filled, done := counted(`"content":"Half"`, "length", 9000, 3000), counted(`"content":"Done."`, "stop", 1, 0)
	for outcome, c := range map[pb.Outcome]struct {
		then   reply
		tokens int64
	}{
		pb.Outcome_OUTCOME_DELIVERED: {done, 27_002},
		pb.Outcome_OUTCOME_FAILED:    {scripted.Refuse(http.StatusPaymentRequired, "", "Pay."), 27_000},
	} {
		replies := []reply{counted(readDelta(1), "tool_calls", 1000, 0), counted(readDelta(2), "tool_calls", 2000, 0), filled, filled, c.then}
		var calls atomic.Int32
		r := rig.New(t, func(context.Context, *request) reply { return replies[min(int(calls.Add(1)), len(replies))-1] }, withLongFile)
		task := r.Task("explore", "look")
		task.ContextWindow = 12_000
		ended := r.Run(task)
		equal(t, "outcome", ended.GetOutcome(), outcome)
		equal(t, "tokens", ended.GetInputTokens()+ended.GetOutputTokens(), c.tokens)
	}
}

func TestAServerThatDropsHistoryIsWarnedOf(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *request) reply {
		if step := len(q.Results()); step < 3 {
			return counted(readDelta(step+1), "tool_calls", 4096, 9)
		}
		return counted(`"content":"Done."`, "stop", 4096, 9)
	}, withLongFile)
	equal(t, "warnings", dropWarnings(r, r.Task("explore", "look")), 1)
}

func TestReasoningThatAServerLeavesOutIsNotDroppedHistory(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *request) reply {
		step := len(q.Results())
		switch reminded := strings.Contains(q.Heard(), "not changed any file"); {
		case step == 0:
			return counted(`"reasoning_content":"Hm.",`+readDelta(1), "tool_calls", 1000, 8000)
		case !reminded:
			return counted(`"content":"`+strings.Repeat("A plan. ", 300)+`"`, "stop", 10_000, 600)
		case step == 1: // the reminder is a user message, so the reasoning before it no longer counts
			return counted(readDelta(2), "tool_calls", 2700, 9)
		}
		return counted(`"content":"Done."`, "stop", 3700, 9)
	}, withLongFile)
	equal(t, "warnings", dropWarnings(r, r.Task("build", "change")), 0)
}

func dropWarnings(r *rig.Rig, task *pb.Task) (warnings int) {
	_, err := r.Client.Watch(r.Ctx, r.Submit(task), func(update *pb.Update) error {
		for _, line := range update.GetLines() {
			warnings += strings.Count(line.GetText(), "dropping old messages")
		}
		return nil
	})
	r.Must(err)
	return warnings
}

func TestATaskOverResponsesSurvivesAFailedAndAnIncompleteResponse(t *testing.T) {
	var calls atomic.Int32
	script := steps(read("a.txt"), edit("a.txt", "alpha", "A"), say("Edited."))
	r := rig.New(t, func(ctx context.Context, q *request) reply {
		switch calls.Add(1) {
		case 2:
			return reply{Finish: "error"}
		case 4:
			return reply{Text: "Half an ans", Finish: "length"}
		}
		next := script(ctx, q)
		next.Thinking = "Thought " + fmt.Sprint(q.Step())
		return next
	}, func(r *rig.Rig) {
		r.Config.Endpoints = map[string]config.Endpoint{"own": {BaseURL: r.ModelURL, API: config.APIResponses}}
		r.Config.Models = map[string]config.Model{"big": {ID: "big-1", Endpoint: "own", InputPrice: new(1.0), OutputPrice: new(2.0)}}
	})
	task := r.Task("build", "change", "**")
	task.Model = "big"
	ended := r.Run(task)
	run, last := ended.GetRuns()[0], lastAsked(r, "change")
	equal(t, "the file", r.Get("a.txt"), "A\n")
	equal(t, "answer", ended.GetAnswer(), "Edited.")
	equal(t, "steps and retries", [2]int32{run.GetSteps(), run.GetRetries()}, [2]int32{3, 2})
	equal(t, "API, model and key", [3]string{last.API, last.Model, last.Key}, [3]string{scripted.Responses, "big-1", ""})
	contains(t, "the reasoning sent back", string(last.Body), "Thought 0", "Thought 1")
	equal(t, "cost in microdollars", int64(ended.GetCostUsd()*1e6+0.5), ended.GetInputTokens()+2*ended.GetOutputTokens())
}
