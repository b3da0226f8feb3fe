package runner

import (
	"strings"
	"sync"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
)

// coalesceFor keeps a fast model from costing a message per token.
const coalesceFor = 80 * time.Millisecond

// stream gathers the pieces of a reply for watchers.
type stream struct {
	host Host
	run  Assignment

	mu             sync.Mutex
	step           int32
	thinking, text strings.Builder
	flusher        *time.Timer
}

func (s *stream) add(thinking, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := s.run.State.Steps + 1; step != s.step {
		s.step = step
		s.drop() // the journal has that reply by now
	}
	s.thinking.WriteString(thinking)
	s.text.WriteString(text)
	if s.flusher == nil {
		s.flusher = time.AfterFunc(coalesceFor, s.flush)
	}
}

func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thinking.Len()+s.text.Len() > 0 {
		s.host.Bus.Stream(s.run.Task, &pb.Delta{Run: s.run.ID, Step: s.step, Thinking: s.thinking.String(), Text: s.text.String()})
	}
	s.drop()
}

func (s *stream) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}

func (s *stream) drop() {
	if s.flusher != nil {
		s.flusher.Stop()
	}
	s.flusher = nil
	s.thinking.Reset()
	s.text.Reset()
}
