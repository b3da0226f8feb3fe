package bus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"

	pb "github.com/errand/errand/proto/errand/v1"
)

// writerOf returns the mark that a key proves. It is never zero.
func writerOf(key []byte) uint64 {
	sum := sha256.Sum256(key)
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// maxHeldRuns bounds a cache that is only ever a saving.
const maxHeldRuns = 16_384

// holders tells whether a worker's call comes from the holder of a run that has not ended.
type holders struct {
	mu   sync.Mutex
	runs map[Subject]heldRun
}

// heldRun is a run's journal up to a sequence.
type heldRun struct {
	cursor, writer uint64
	finished       bool
}

var (
	errRunEnded  = errors.New("the run has ended, and its grant with it")
	errNotHolder = errors.New("the run's grant serves only the worker that holds the run")
)

// check reads every event and not only the latest, since a worker could write another after the run's end.
func (h *holders) check(ctx context.Context, b *Bus, request *pb.ToolRequest) error {
	journal, writer := RunJournal(request.GetTask(), request.GetRun()), writerOf(request.GetWriterKey())
	h.mu.Lock()
	run := h.runs[journal]
	h.mu.Unlock()
	var err error
	run.cursor, err = b.Read(ctx, journal, run.cursor, func(event *pb.Event) error {
		run.writer, run.finished = event.GetWriter(), run.finished || event.GetRunFinished() != nil
		if event.GetReleased() != nil {
			run.writer = 0
		}
		return nil
	})
	closing, closingErr := b.Last(ctx, Closing(request.GetTask()))
	if err = cmp.Or(err, closingErr); err != nil {
		return err
	}
	h.mu.Lock()
	if h.runs == nil || len(h.runs) >= maxHeldRuns {
		h.runs = map[Subject]heldRun{}
	}
	h.runs[journal] = run
	h.mu.Unlock()
	switch {
	case run.finished || closing != nil:
		return errRunEnded
	case run.writer != writer || request.GetWriter() != writer:
		return errNotHolder
	}
	return nil
}
