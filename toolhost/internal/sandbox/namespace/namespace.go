// Package namespace gives sandboxes a mount and a network namespace that outlast their commands, so that errand can
// mount overlays itself, and a server can stay up for the next command.
//
// A Go program cannot enter a user namespace, so this very program is started once more inside one, as a helper.
// Each [Space] is a thread of that helper with namespaces of its own, and whatever it starts inherits them.
// A Space is not yet a sandbox: it sees all of the host's files. bubblewrap confines each command within it.
package namespace

import (
	"errors"
	"fmt"
	"net"
	"os"
)

// helperName is the name under which the program is started as the helper.
const helperName = "errand-namespaces"

// Overlay is a folder that shows Lower, topmost first, and keeps all changes in Upper.
type Overlay struct {
	Lower               []string
	Upper, Work, Target string
}

// Helper is the helper process. It ends with this one, and every command ends with it.
type Helper struct{ control *channel }

// Space is one pair of namespaces. It is safe for concurrent use.
type Space struct {
	control *channel
	network *os.File
}

// Open returns a new Space. Its loopback is that of another, or its own if that is nil.
func (h *Helper) Open(sharing *Space) (*Space, error) {
	ours, theirs, err := newChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	files := []*os.File{theirs}
	if sharing != nil {
		files = append(files, sharing.network)
	}
	_, network, err := h.control.call(request{}, files...)
	if err != nil {
		return nil, errors.Join(err, ours.conn.Close())
	}
	return &Space{ours, network}, nil
}

// Close ends the space, with its mounts and its commands.
func (s *Space) Close() { _ = errors.Join(s.control.conn.Close(), s.network.Close()) }

// Mount mounts an overlay, which only this space sees.
func (s *Space) Mount(overlay Overlay) error {
	_, _, err := s.control.call(request{Mount: &overlay})
	return err
}

// Unmount takes an overlay away.
func (s *Space) Unmount(target string) error {
	_, _, err := s.control.call(request{Unmount: target})
	return err
}

// OpenRoot opens a folder as the space sees it.
func (s *Space) OpenRoot(dir string) (*os.Root, error) {
	_, folder, err := s.control.call(request{Open: dir})
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return os.OpenRoot(fmt.Sprint("/proc/self/fd/", folder.Fd()))
}

// Listen listens on the space's loopback. A socket stays in the network where it was made, so it can be served from here.
func (s *Space) Listen(port int) (net.Listener, error) {
	_, socket, err := s.control.call(request{Listen: &port})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileListener(socket)
}

// Dial connects to a port of the space's loopback.
func (s *Space) Dial(port int) (net.Conn, error) {
	_, socket, err := s.control.call(request{Dial: port})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileConn(socket)
}

// Start starts a program in a session of its own, with files as its descriptors from 1 on. Wait returns its exit code.
func (s *Space) Start(arguments, env []string, dir string, files ...*os.File) (pid int, wait func() int, err error) {
	status, report, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer report.Close()
	started, _, err := s.control.call(request{Start: arguments, Env: env, Dir: dir}, append([]*os.File{report}, files...)...)
	if err != nil {
		return 0, nil, errors.Join(err, status.Close())
	}
	return started.PID, func() int {
		defer status.Close()
		code := -1 // if the helper has died
		_, _ = fmt.Fscan(status, &code)
		return code
	}, nil
}
