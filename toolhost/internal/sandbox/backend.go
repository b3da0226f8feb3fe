package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"github.com/errand/errand/toolhost/internal/sandbox/namespace"
)

// backend is one way to confine commands.
type backend interface {
	// describe names it for people.
	describe() string
	// open returns the place where a session's commands start. It shares the loopback of another, unless that is nil.
	open(sharing space) (space, error)
	// remaps reports whether commands see the workspace, the home folder and /tmp at their usual paths.
	// Otherwise they work in the session's own folders.
	remaps() bool
	// confine completes a process so that it sees only a layout with these mounts added.
	confine(p *process, l *layout, mounts []mount) error
}

// space holds what a session's commands share: their mounts and their loopback.
type space interface {
	Mount(namespace.Overlay) error
	Unmount(target string) error
	OpenRoot(dir string) (*os.Root, error)
	Listen(port int) (net.Listener, error)
	Dial(port int) (net.Conn, error)
	Start(arguments, env []string, dir string, files ...*os.File) (pid int, wait func() int, err error)
	Close()
}

// findBackend returns this system's backend, if its program is installed. It starts no process.
func findBackend(path string) (backend, error) {
	if runtime.GOOS == "darwin" {
		return findSeatbelt()
	}
	return findBubblewrap(path)
}

// unconfined runs commands with the user's own rights, on a copy of the workspace.
type unconfined struct{}

func (unconfined) describe() string                         { return "NONE: commands run with your own rights" }
func (unconfined) open(space) (space, error)                { return host{}, nil }
func (unconfined) remaps() bool                             { return false }
func (unconfined) confine(*process, *layout, []mount) error { return nil }

// host is the space of a backend that has no namespaces.
type host struct{}

func (host) Mount(namespace.Overlay) error         { return errors.ErrUnsupported }
func (host) Unmount(string) error                  { return errors.ErrUnsupported }
func (host) OpenRoot(dir string) (*os.Root, error) { return os.OpenRoot(dir) }
func (host) Close()                                {}

func (host) Listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// Dial refuses, or whoever may forward a port could reach any service of this machine.
func (host) Dial(port int) (net.Conn, error) {
	return nil, fmt.Errorf("commands here use their machine's own loopback: open port %d there", port)
}

func (host) Start(arguments, env []string, dir string, files ...*os.File) (pid int, wait func() int, err error) {
	cmd := &exec.Cmd{
		Path: arguments[0], Args: arguments, Env: env, Dir: dir, Stdout: files[0], Stderr: files[1], ExtraFiles: files[2:],
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // a session of its own has no terminal to type into
	}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	return cmd.Process.Pid, func() int {
		_ = cmd.Wait() // the exit code tells
		return cmd.ProcessState.ExitCode()
	}, nil
}
