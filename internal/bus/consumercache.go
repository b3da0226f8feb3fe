package bus

import (
	"context"
	"maps"
	"sync"
	"time"
)

const probeTTL = time.Second

// consumerCache is the latest answer to a ping of each queue.
type consumerCache struct {
	mu     sync.Mutex
	probes map[Queue]probe
}

type probe struct {
	hasConsumer bool
	at          time.Time
}

// HadConsumerRecently is HasConsumer with its answer kept for a moment, so that thousands of waiting tasks cost one ping.
func (b *Bus) HadConsumerRecently(ctx context.Context, queue Queue) (bool, error) {
	s := &b.consumerCache
	s.mu.Lock()
	last := s.probes[queue]
	fresh := time.Since(last.at) < probeTTL
	if !fresh && last.hasConsumer {
		s.record(queue, true) // the others need not wait for the new answer
	}
	s.mu.Unlock()
	if fresh {
		return last.hasConsumer, nil
	}
	hasConsumer, err := b.HasConsumer(ctx, queue)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.record(queue, hasConsumer)
	}
	return hasConsumer, err
}

func (s *consumerCache) record(queue Queue, hasConsumer bool) {
	if s.probes == nil {
		s.probes = map[Queue]probe{}
	}
	maps.DeleteFunc(s.probes, func(_ Queue, old probe) bool { return time.Since(old.at) > time.Minute })
	s.probes[queue] = probe{hasConsumer, time.Now()}
}
