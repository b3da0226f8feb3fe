package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Background is a command that runs beside its session's others. It shares their loopback, home folder and /tmp.
// It has a view of the workspace to itself, so that nothing which it changes there is proposed.
type Background struct {
	session *Session
	process *process
	// pid is zero until it has started.
	pid atomic.Int64
	// stopProxy ends the proxy's service.
	stopProxy context.CancelFunc

	mu sync.Mutex
	// files is its view, which is nil once it has ended.
	files  *os.Root
	mirror *layer.Mirror
}

// PrepareBackground readies a background command, which Run then carries out. Its proxy serves until ctx ends.
func (s *Session) PrepareBackground(ctx context.Context, v workspace.View, command Command) (_ *Background, err error) {
	s.mu.Lock()
	r := s.runner
	s.mu.Unlock()
	if _, err := r.proven(); r.noShell(err) != nil {
		return nil, r.noShell(err)
	}
	own := &Session{runner: r, parent: s, background: true}
	b := &Background{session: own}
	ctx, b.stopProxy = context.WithCancel(ctx)
	defer func() {
		if err != nil {
			b.stopProxy()
			own.Close()
		}
	}()
	if err := own.open(ctx, v); err != nil {
		return nil, err
	}
	maps.DeleteFunc(command.Git, func(_ string, state *pb.GitState) bool { return state.GetUnfinished() != "" })
	shown, err := own.show(ctx, v, command.Git)
	defer shown.close()
	if err == nil {
		err = own.restoreGit(ctx, v, shown, command)
	}
	if err == nil {
		b.process, err = own.newProcess(ctx, v, shown, commandLine(command), command)
	}
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(shown.mounts, func(m mount) bool { return m.target == v.Dir() })
	if b.files, err = own.space.OpenRoot(shown.mounts[at].source); err != nil {
		return nil, err
	}
	b.mirror, b.process.started = layer.NewMirror(v), func(pid int) { b.pid.Store(int64(pid)) }
	s.serving.Add(1)
	return b, nil
}

// Run returns once the command has ended, or ctx has.
func (b *Background) Run(ctx context.Context) (Outcome, error) {
	outcome, err := b.process.run(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.files.Close()
	b.files = nil
	b.stopProxy()
	b.session.parent.serving.Add(-1)
	b.session.Close()
	return outcome, err
}

// Refused returns the hosts that it has asked for in vain.
func (b *Background) Refused() []string {
	if b.process.proxy == nil {
		return nil
	}
	return b.process.proxy.Refused()
}

// Show gives it a later view's files. They are written through its own mount, so that a file watcher sees them change.
func (b *Background) Show(v workspace.View) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.files == nil {
		return nil
	}
	return b.mirror.Update(b.files, v)
}

// Dial connects to a port of its loopback.
func (b *Background) Dial(port int) (net.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.files == nil {
		return nil, errors.New("the command has ended")
	}
	return b.session.space.Dial(port)
}

// Ports returns the TCP ports that its processes listen on, in order. It finds none where there is no /proc.
func (b *Background) Ports() (ports []int32) {
	root := int(b.pid.Load())
	sockets := map[string]bool{}
	for dir := range processTree(root) {
		descriptors, _ := os.ReadDir(dir + "/fd") // a process may just have ended
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(dir + "/fd/" + descriptor.Name())
			sockets[target] = true
		}
	}
	const address, state, inode, listening = 1, 3, 9, "0A" // of a line of /proc/net/tcp
	for _, table := range []string{"tcp", "tcp6"} {
		lines, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", root, table))
		for line := range strings.Lines(string(lines)) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening && sockets["socket:["+fields[inode]+"]"] {
				_, digits, _ := strings.Cut(fields[address], ":")
				port, _ := strconv.ParseInt(digits, 16, 32)
				ports = append(ports, int32(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
