package model

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/model/wire"
	pb "github.com/errand/errand/proto/errand/v1"
)

const benchSteps = 200

var benchResult = strings.Repeat("\tif err := step(\"name\"); err != nil { return err } // a line\n", 67)

// benchServer answers every request with one call in 26 chunks.
func benchServer(b *testing.B) string {
	events := slices.Concat(
		[]string{calls(`{"index":0,"id":"a","type":"function","function":{"name":"grep","arguments":"{\"q\":\""}}`)},
		slices.Repeat([]string{calls(`{"index":0,"function":{"arguments":"word"}}`)}, 22),
		[]string{calls(`{"index":0,"function":{"arguments":"\"}"}}`), finish("tool_calls"), `{"usage":{"prompt_tokens":100,"completion_tokens":24}}`},
	)
	for i, event := range events {
		events[i] = `{"id":"chatcmpl-0123456789","object":"chat.completion.chunk","created":1700000000,"model":"m",` + event[1:]
	}
	stream := sse(append(events, "[DONE]")...)
	return listen(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		io.WriteString(w, stream)
	}))
}

// BenchmarkRun is a run with 4 KB results. Its figures include the server's share.
func BenchmarkRun(b *testing.B) {
	url := benchServer(b)
	for _, steps := range []int{5, benchSteps} {
		b.Run(fmt.Sprintf("session/%d", steps), func(b *testing.B) {
			registry := newRegistry(b, Options{Default: "m", BaseURL: url, ContextWindow: defaultWindow})
			for b.Loop() {
				sessionRun(b, registry, steps)
			}
			reportSteps(b, steps)
		})
		b.Run(fmt.Sprintf("floor/%d", steps), func(b *testing.B) {
			for b.Loop() {
				floorRun(b, url, steps)
			}
			reportSteps(b, steps)
		})
	}
}

func reportSteps(b *testing.B, steps int) {
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*steps), "µs/step")
}

func sessionRun(b *testing.B, registry *Registry, steps int) {
	r := open(b, registry)
	for range steps {
		reply, err := r.session.Complete(b.Context(), r.request)
		if err != nil {
			b.Fatal(err)
		}
		r.request.History = append(r.request.History,
			&pb.Turn{Kind: &pb.Turn_Reply{Reply: reply}},
			&pb.Turn{Kind: &pb.Turn_Result{Result: &pb.ToolResult{CallId: "a", Output: benchResult}}})
	}
}

// floorRun moves as many bytes through net/http, and encodes and decodes none of them.
func floorRun(b *testing.B, url string, steps int) {
	var body []byte
	step := wire.JSON(strings.Repeat(" ", 260)).Str(benchResult)
	for range steps {
		response, err := http.Post(url, "application/json", bytes.NewReader(body))
		if err != nil {
			b.Fatal(err)
		}
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			continue
		}
		response.Body.Close()
		body = append(body, step...)
	}
}
