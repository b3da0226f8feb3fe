package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
)

const (
	// roomBytes is more than the largest message.
	roomBytes      = 1 << 20
	checkRoomEvery = 200 * time.Millisecond
)

// failureLog is the server's log, which is the only place where it tells of a disk that fails.
type failureLog struct {
	// fatal is the error that the server would otherwise exit on.
	fatal atomic.Pointer[string]
	// unwritable gets the first failure of the disk.
	unwritable chan error
}

func newFailureLog() *failureLog { return &failureLog{unwritable: make(chan error, 1)} }

func (l *failureLog) Fatalf(format string, v ...any) { l.fatal.Store(new(fmt.Sprintf(format, v...))) }
func (*failureLog) Noticef(string, ...any)           {}
func (*failureLog) Debugf(string, ...any)            {}
func (*failureLog) Tracef(string, ...any)            {}

func (l *failureLog) Errorf(format string, v ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", v...)
	l.Warnf(format, v...)
}

func (l *failureLog) Warnf(format string, v ...any) {
	critical := strings.Contains(strings.ToLower(format), "critical write error")
	for _, value := range v {
		if err, ok := value.(error); ok && (critical || errors.Is(err, syscall.ENOSPC) || errors.Is(err, fs.ErrPermission)) {
			select {
			case l.unwritable <- err:
			default:
			}
		}
	}
}

// awaitRoom tells every client why nothing can be written, until the disk has room or ctx ends.
// Reads go on meanwhile. The server takes no more writes after one has failed, so it must then be replaced.
func awaitRoom(ctx context.Context, broker *server.Server, stateDir string, cause error) {
	conn, err := nats.Connect("", nats.InProcessServer(broker), nats.NoReconnect())
	if err != nil {
		return // it is shutting down
	}
	defer conn.Close()
	for {
		_ = conn.Publish(bus.UnwritableSubject, []byte(cause.Error())) // it is repeated, for clients that come later too
		if contexts.Sleep(ctx, checkRoomEvery) != nil || checkRoom(stateDir) == nil {
			return
		}
	}
}

// checkRoom writes a file, since quotas and limits do not show in a disk's free space.
func checkRoom(stateDir string) error {
	probe := filepath.Join(stateDir, "broker.probe")
	defer os.Remove(probe)
	return os.WriteFile(probe, make([]byte, roomBytes), 0o600)
}
