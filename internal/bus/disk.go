package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// UnwritableSubject is where the local broker says why it cannot write to its disk.
// The server itself leaves such a write unanswered.
const UnwritableSubject = "errand.unwritable"

// restartGrace is time for a broker that finds room again to make way for a new one, before any write is refused.
const restartGrace = time.Second

// errUnwritable means that the local broker's disk takes no more. What it holds is whole.
var errUnwritable = errors.New("the state folder cannot be written to")

// Unwritable explains a failure of the state folder's disk, and says what to do.
func Unwritable(cause string) error {
	return fmt.Errorf("%w: %s. Make room on its disk, or mend it, and try again: what was stored is kept", errUnwritable, cause)
}

// disk is what one connection to the local broker has heard of the broker's disk. The Bus's lock guards it.
type disk struct {
	// writable ends, with the cause, once writes are refused.
	writable context.Context
	refuse   context.CancelCauseFunc
	failed   bool
	// failedBefore is set if the previous broker failed too, so that another restart is not worth waiting for.
	failedBefore bool
}

// next returns the state of a new connection.
func (d disk) next() disk {
	writable, refuse := context.WithCancelCause(context.Background())
	return disk{writable: writable, refuse: refuse, failedBefore: d.failed}
}

func (b *Bus) listenToDisk() error {
	_, err := b.conn.Subscribe(UnwritableSubject, func(msg *nats.Msg) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.disk.failed = true
		refuse, grace := b.disk.refuse, restartGrace
		if b.disk.failedBefore {
			grace = 0
		}
		time.AfterFunc(grace, func() { refuse(Unwritable(string(msg.Data))) })
	})
	return err
}

// writable returns a context that ends if a message on that subject can no longer be stored.
func (b *Bus) writable(subject string) context.Context {
	if !strings.HasPrefix(subject, logPrefix) && !strings.HasPrefix(subject, jobsPrefix) && !strings.HasPrefix(subject, blobsPrefix) {
		return context.Background()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.disk.writable
}

// refuseWrite returns why a write was refused, having told whoever asked to know.
func (b *Bus) refuseWrite(writable context.Context) error {
	err := context.Cause(writable)
	if b.onUnwritable != nil {
		b.onUnwritable(err)
	}
	return err
}
