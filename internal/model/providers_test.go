package model

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

func TestWhatProvidersRefusalsCallFor(t *testing.T) {
	m := newServed(newRegistry(t, Options{BaseURL: unusedURL}).endpoints[""], "m")
	for body, want := range map[string]struct {
		status int
		kind   faultKind
		after  time.Duration
	}{
		`{"error":{"message":"This request would exceed your available credits given your current in-flight requests.",
			"metadata":{"reason":"in_flight_budget_exhausted","headers":{"Retry-After":"120"}}}}`: {402, throttled, 2 * time.Minute},
		`{"error":{"message":"Insufficient credits."}}`:                                                 {402, fatal, 0},
		`{"error":"XML syntax error on line 8: element <function> closed by </parameter>"}`:             {500, unusable, 0},
		`{"error":{"code":"output_parse_failed","message":"Parsing failed."}}`:                          {400, unusable, 0},
		`{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`: {429, fatal, 0},
		`{"error":{"type":"overloaded_error","message":"Overloaded"}}`:                                  {529, outage, 0},
	} {
		f := m.refused(readRefusal(&http.Response{StatusCode: want.status, Body: io.NopCloser(strings.NewReader(body))}), wire.NoImages|wire.NoSchema)
		equal(t, "the kind of "+body, f.kind, want.kind)
		equal(t, "the wait of "+body, f.after, want.after)
	}
}

func TestAzureIsFollowedToResponsesAndWaitedOut(t *testing.T) {
	busy := raw(`{"type":"response.failed","response":{"status":"failed","error":null}}`, `{"type":"error","error":{"type":"too_many_requests","message":"Too Many Requests"}}`)
	r := startScripted(t, setup{}, inTurn(
		scripted.Refuse(400, "OperationNotSupported", "The chatCompletion operation does not work with the specified model, gpt-5.4-pro."),
		busy, busy, busy, busy, busy, scripted.Say("Hi."))) // more than a broken stream gets
	equal(t, "answer", r.step().GetText(), "Hi.")
	equal(t, "API", r.last().API, scripted.Responses)
}

// These run on a fake clock.
func TestACallThatWaitsItsTurnIsNotSilent(t *testing.T) {
	const idle = 5 * time.Minute
	lasts := func(meanwhile func(own, earlier *watchdog)) (lasted time.Duration) {
		synctest.Test(t, func(*testing.T) {
			e, began := new(endpoint), time.Now()
			earlier := watch(e, time.Hour, func() {})
			own := watch(e, idle, func() { lasted = time.Since(began) })
			meanwhile(own, earlier)
			<-time.After(2 * time.Hour)
		})
		return lasted
	}
	everyMinute := func(times int, do func()) {
		for range times {
			<-time.After(time.Minute)
			do()
		}
	}
	equal(t, "in silence", lasts(func(_, _ *watchdog) {}), idle)
	equal(t, "with keep-alives", lasts(func(own, _ *watchdog) { everyMinute(30, own.Waiting) }), 10*time.Minute+idle)
	equal(t, "behind an earlier call", lasts(func(_, earlier *watchdog) { everyMinute(30, earlier.Progress) }), 30*time.Minute+idle)
	equal(t, "passed by later calls", lasts(func(own, _ *watchdog) {
		everyMinute(30, func() { watch(own.endpoint, time.Minute, func() {}).Progress() })
	}), idle)
}

type signs struct{ strings.Builder }

func (s *signs) Progress() { s.WriteString("event ") }
func (s *signs) Waiting()  { s.WriteString("waiting ") }

func TestCommentsCountOnlyBeforeTheFirstEvent(t *testing.T) {
	var seen signs
	stream := ": keep-alive\n\n" + sse(delta(`"content":"Hi"`)) + ": keep-alive\n\n" + event(`{"type":"ping"}`)
	wire.Assemble(strings.NewReader(stream), codecFor(0).Decoder(func(string, string) {}), &seen, newCallID)
	equal(t, "signs of life", seen.String(), "waiting event waiting ")
}

func TestABlankAddressIsRefused(t *testing.T) {
	for _, name := range []string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} {
		t.Setenv("OPENAI_BASE_URL", unusedURL)
		t.Setenv("ANTHROPIC_BASE_URL", unusedURL)
		t.Setenv(name, " ")
		if _, err := NewRegistry(FromEnvironment(config.Fixed(new(config.File)))); err == nil || !strings.Contains(err.Error(), name+" is set but empty") {
			t.Errorf("with a blank %s: %v", name, err)
		}
	}
}

func TestASchemaGoesToServersThatCanEnforceIt(t *testing.T) {
	const schema = `{"type":"object"}`
	for api, field := range map[string]string{
		config.APIChat: "response_format.json_schema.schema", config.APIResponses: "text.format.schema", config.APIAnthropic: "output_config.format.schema",
	} {
		r := startScripted(t, setup{api: api}, inTurn(grep("a"), grep("b"), scripted.Refuse(400, "", "Invalid schema: additionalProperties is required."), scripted.Say("{}")))
		r.request.Schema = schema
		r.step()
		equal(t, api+": sent beside tools", r.sent(field).Exists(), api != config.APIChat)
		r.request.Misfit = true
		r.step()
		equal(t, api+": after a misfit", r.sent(field).Raw, schema)
		r.step()
		equal(t, api+": after a refusal", r.sent(field).Exists(), false)
	}
}

func TestImagesOnEveryAPI(t *testing.T) {
	shot := []*pb.Image{{Name: "shot.png", MediaType: "image/png"}}
	for api, fields := range map[string][]string{
		config.APIChat:      {"messages.1.content.0.image_url.url", "messages.4.content.0.image_url.url"},
		config.APIResponses: {"input.0.content.0.image_url", "input.2.output.0.image_url"},
		config.APIAnthropic: {"messages.0.content.0.source.data", "messages.2.content.0.content.0.source.data"},
	} {
		r := startScripted(t, setup{api: api}, inTurn(grep("a"), grep("b"), scripted.Refuse(404, "", "No endpoints found that support image input"), scripted.Say("Hi.")))
		r.request.Image = func(*pb.Image) ([]byte, error) { return []byte("pixels"), nil }
		r.request.History[0].Images = shot
		r.step()
		r.request.History[2].GetResult().Images = shot
		r.step()
		for _, field := range fields {
			contains(t, r.sent(field).Str, "cGl4ZWxz")
		}
		r.step()
		equal(t, api+": images after a refusal", r.count("cGl4ZWxz"), 0)
		equal(t, api+": sentences", r.count("shot.png is left out"), 2)
	}
}

func TestAPassingFaultCostsNeitherImagesNorSchema(t *testing.T) {
	r := startScripted(t, setup{api: config.APIResponses}, inTurn(
		scripted.Refuse(503, "", "The image service is overloaded. Contact support."), scripted.Refuse(500, "", "See the log for more information."), scripted.Say("{}")))
	r.request.Schema, r.request.Image = `{"type":"object"}`, func(*pb.Image) ([]byte, error) { return []byte("pixels"), nil }
	r.request.History[0].Images = []*pb.Image{{}}
	r.step()
	equal(t, "images and schemas", r.count("cGl4ZWxz")+r.count("json_schema"), 2)
}

func TestTheOldestImagesMakeRoom(t *testing.T) {
	r := startScripted(t, setup{api: config.APIAnthropic}, scripted.Steps(grep("a")))
	r.request.Image = func(*pb.Image) ([]byte, error) { return []byte("pixels"), nil }
	for range 25 {
		r.step()
		r.request.History[len(r.request.History)-1].GetResult().Images = []*pb.Image{{Bytes: 1 << 20}}
	}
	equal(t, "images sent", r.count("cGl4ZWxz"), 13)
	equal(t, "images left out", r.count("to make room"), 11)
}
