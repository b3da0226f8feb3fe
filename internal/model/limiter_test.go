package model

import (
	"context"
	"testing"
	"testing/synctest"
)

func acquireAll(t *testing.T, l *limiter, n int) []slot {
	t.Helper()
	slots := make([]slot, n)
	for i := range slots {
		var err error
		if slots[i], err = l.acquire(t.Context(), false, nil); err != nil {
			t.Fatal(err)
		}
	}
	return slots
}

func TestABurstOfRefusalsHalvesTheBoundOnceAndItRecovers(t *testing.T) {
	l := newLimiter(100)
	for _, s := range acquireAll(t, l, 40) {
		l.release(s, &fault{kind: throttled})
	}
	equal(t, "bound", l.bound, 20)

	for range 1000 {
		l.release(acquireAll(t, l, 1)[0], nil)
	}
	equal(t, "bound", l.bound, 100)
}

func TestWaitersGoInOrderAndMayLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(1)
		held := acquireAll(t, l, 1)[0]
		leaving, leave := context.WithCancel(t.Context())
		order := make(chan int, 3)
		for i, ctx := range []context.Context{t.Context(), leaving, t.Context()} {
			go func() {
				if s, err := l.acquire(ctx, false, nil); err == nil {
					order <- i
					l.release(s, nil)
				}
			}()
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		equal(t, "admitted early", len(order), 0)
		l.release(held, nil)
		synctest.Wait()
		equal(t, "order", [2]int{<-order, <-order}, [2]int{0, 2})
		equal(t, "in flight", l.inFlight, 0)
	})
}

func TestBulkCallsYieldButDoNotStarve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(1)
		held, order := acquireAll(t, l, 1)[0], make(chan rune, 9)
		for _, kind := range "bbbpppppp" {
			go func() {
				if s, err := l.acquire(t.Context(), kind == 'b', nil); err == nil {
					order <- kind
					l.release(s, nil)
				}
			}()
			synctest.Wait()
		}
		l.release(held, nil)
		var got []rune
		for range cap(order) {
			got = append(got, <-order)
		}
		equal(t, "order", string(got), "pppbpppbb")
	})
}
