package bus

import (
	"context"
	"maps"
	"sync"
	"time"
)

const probeLasts = time.Second

// staffing is the latest answer to a ping of each queue.
type staffing struct {
	mu     sync.Mutex
	probes map[Queue]probe
}

type probe struct {
	staffed bool
	at      time.Time
}

// StaffedLately is Staffed with its answer kept for a moment, so that thousands of waiting tasks cost one ping.
func (b *Bus) StaffedLately(ctx context.Context, queue Queue) (bool, error) {
	s := &b.staffing
	s.mu.Lock()
	last := s.probes[queue]
	fresh := time.Since(last.at) < probeLasts
	if !fresh && last.staffed {
		s.record(queue, true) // the others need not wait for the new answer
	}
	s.mu.Unlock()
	if fresh {
		return last.staffed, nil
	}
	staffed, err := b.Staffed(ctx, queue)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.record(queue, staffed)
	}
	return staffed, err
}

func (s *staffing) record(queue Queue, staffed bool) {
	if s.probes == nil {
		s.probes = map[Queue]probe{}
	}
	maps.DeleteFunc(s.probes, func(_ Queue, old probe) bool { return time.Since(old.at) > time.Minute })
	s.probes[queue] = probe{staffed, time.Now()}
}
