package model

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

// splitReader hands its bytes over in pieces of random sizes.
type splitReader struct {
	io.Reader
	random *rand.Rand
}

func (s splitReader) Read(p []byte) (int, error) {
	return s.Reader.Read(p[:min(len(p), 1+s.random.IntN(1<<s.random.IntN(8)))])
}

type outcome struct {
	wire.Assembly
	thinking, text string // as streamed
}

func assembleAll(q wire.Quirks, body io.Reader) outcome {
	var thinking, text strings.Builder
	ids := 0
	a := codecFor(q).Decoder(func(th, tx string) { thinking.WriteString(th); text.WriteString(tx) })
	got := wire.Assemble(body, a, unwatched{}, func() string { ids++; return fmt.Sprint("made", ids) })
	return outcome{got, thinking.String(), text.String()}
}

// offlineSession can judge replies, but not ask for them.
func offlineSession() *Session {
	return &Session{model: newServed(&endpoint{url: &url.URL{}}, "m"), window: defaultWindow}
}

// checkStream holds any bytes to what must be true of every stream.
func checkStream(t *testing.T, q wire.Quirks, stream string, seed uint64) {
	t.Helper()
	whole := assembleAll(q, strings.NewReader(stream))
	split := assembleAll(q, splitReader{strings.NewReader(stream), rand.New(rand.NewPCG(seed, 0))})
	if !reflect.DeepEqual(whole, split) {
		t.Fatalf("seed %d: whole %+v, split %+v", seed, whole, split)
	}
	if _, err := proto.Marshal(whole.Reply); err != nil || !utf8.ValidString(whole.thinking) || !utf8.ValidString(whole.text) {
		t.Fatalf("%+v cannot go on the bus: %v", whole, err)
	}
	s := offlineSession()
	if whole.Failure != "" {
		if cause := s.model.refused(streamRefusal(whole.Failure, nil), q).cause; !utf8.ValidString(cause) {
			t.Fatalf("the cause %q cannot go on the bus", cause)
		}
		return
	}
	if s.judge(whole.Assembly, testTools) != nil {
		return
	}
	if len(whole.Reply.GetCalls()) == 0 && strings.TrimSpace(whole.Reply.GetText()) == "" {
		t.Fatal("an empty reply was accepted")
	}
	for _, call := range whole.Reply.GetCalls() {
		if call.GetId() == "" || call.GetName() == "" || json.Unmarshal([]byte(call.GetArguments()), new(map[string]json.RawMessage)) != nil {
			t.Fatalf("a broken call was accepted: %v", call)
		}
	}
	if echo := whole.Reply.GetEcho(); echo != nil && !json.Valid(echo) {
		t.Fatalf("the echo is not JSON: %s", echo)
	}
	request := loop.Request{History: []*pb.Turn{user("Go."), {Kind: &pb.Turn_Reply{Reply: whole.Reply}}}}
	payload, _ := new(wire.Body).Payload(codecFor(q), wire.Settings{Quirks: q}, request, "")
	if sent, _ := io.ReadAll(payload); !json.Valid(sent) {
		t.Fatalf("the reply goes back as broken JSON: %s", sent)
	}
}

func (d dialect) quirks() wire.Quirks {
	if d.api == config.APIResponses {
		return wire.UseResponses
	}
	return 0
}

func TestAnySplitGivesTheSameReply(t *testing.T) {
	for _, d := range dialects() {
		for seed := range uint64(50) {
			checkStream(t, d.quirks(), d.stream, seed)
		}
	}
}

func TestNoPrefixPassesForAnotherReply(t *testing.T) {
	s := offlineSession()
	for name, d := range dialects() {
		whole := assembleAll(d.quirks(), strings.NewReader(d.stream))
		for cut := range len(d.stream) {
			got := assembleAll(d.quirks(), strings.NewReader(d.stream[:cut]))
			if s.judge(got.Assembly, testTools) == nil && !proto.Equal(got.Reply, whole.Reply) {
				t.Errorf("%s cut at %d passes as %v", name, cut, got.Reply)
			}
		}
	}
}

func TestThinkTagsStreamAlikeInAnyPieces(t *testing.T) {
	const content = "\n<think>a <b> </thin </think>Yes <think>."
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		var thinking, text string
		splitter := wire.ThinkSplitter{Streamed: func(th, tx string) { thinking, text = thinking+th, text+tx }}
		for rest := content; rest != ""; {
			size := min(len(rest), 1+random.IntN(9))
			splitter.Add(rest[:size])
			rest = rest[size:]
		}
		equal(t, "thinking", thinking, "a <b> </thin ")
		equal(t, "text", text, "Yes <think>.")
	}
}

func FuzzChat(f *testing.F)      { fuzz(f, 0) }
func FuzzResponses(f *testing.F) { fuzz(f, wire.UseResponses) }

func fuzz(f *testing.F, q wire.Quirks) {
	for _, d := range dialects() {
		if d.quirks() == q {
			f.Add(d.stream, uint64(0))
		}
	}
	for _, bad := range badReplies() {
		f.Add(bad.reply.Raw, uint64(0))
	}
	f.Fuzz(func(t *testing.T, stream string, seed uint64) { checkStream(t, q, stream, seed) })
}

type unwatched struct{}

func (unwatched) Progress() {}
func (unwatched) Waiting()  {}
