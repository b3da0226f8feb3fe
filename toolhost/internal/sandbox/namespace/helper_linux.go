package namespace

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// controlDescriptor is where the helper finds its channel.
const controlDescriptor = 3

// Start starts the helper, with this user's own ids and none of this process's variables.
func Start() (*Helper, error) {
	ours, theirs, err := newChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	helper := &exec.Cmd{Path: "/proc/self/exe", Args: []string{helperName}, Env: []string{"GOMAXPROCS=2"}, Dir: "/", ExtraFiles: []*os.File{theirs}}
	helper.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
		// They hold only inside the new namespace. An overlay's work folder has mode 0, so mounting one needs the last.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_DAC_OVERRIDE},
	}
	if err := helper.Start(); err != nil {
		return nil, errors.Join(err, ours.conn.Close())
	}
	go func() { _ = helper.Wait() }() // its callers find out through the channel
	return &Helper{ours}, nil
}

// Here, and not in main, so that it also holds in a program that embeds a toolhost.
func init() {
	if len(os.Args) != 1 || os.Args[0] != helperName {
		return
	}
	control, err := channelOn(os.NewFile(controlDescriptor, "channel"))
	for err == nil {
		var files []*os.File
		if files, err = control.receive(new(request)); err == nil {
			go serveSpace(control, files)
		}
	}
	os.Exit(0)
}

// serveSpace gives its thread new namespaces, and serves a Space from there. It never unlocks the thread,
// so the thread ends with it, and bubblewrap's --die-with-parent then ends the commands.
func serveSpace(opener *channel, files []*os.File) {
	runtime.LockOSThread()
	control, err := channelOn(files[0])
	var network *os.File
	if err == nil {
		defer control.conn.Close()
		network, err = enterNamespaces(files[1:])
	}
	answer(opener, 0, network, err)
	for err == nil {
		var asked request
		if files, err = control.receive(&asked); err == nil {
			pid, file, failure := carryOut(asked, files)
			answer(control, pid, file, failure)
		}
	}
}

func answer(to *channel, pid int, file *os.File, failure error) {
	switch {
	case failure != nil:
		_ = to.send(reply{Error: failure.Error()}) // if this fails, the asker is gone
	case file != nil:
		_ = errors.Join(to.send(reply{}, file), file.Close())
	default:
		_ = to.send(reply{PID: pid})
	}
}

func enterNamespaces(sharedNetwork []*os.File) (network *os.File, err error) {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("make the mounts private: %w", err)
	}
	// The thread keeps its capabilities, and what it starts gets none.
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return nil, err
	}
	if len(sharedNetwork) > 0 {
		return sharedNetwork[0], unix.Setns(int(sharedNetwork[0].Fd()), unix.CLONE_NEWNET)
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring the loopback up: %w", err)
	}
	return os.Open("/proc/thread-self/ns/net")
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}

// carryOut must not leave its thread, so it dials one address at a time.
func carryOut(asked request, files []*os.File) (pid int, file *os.File, err error) {
	switch {
	case asked.Mount != nil:
		err = mount(*asked.Mount)
	case asked.Unmount != "":
		err = unix.Unmount(asked.Unmount, unix.MNT_DETACH)
	case asked.Open != "":
		file, err = os.Open(asked.Open)
	case asked.Dial != 0:
		file, err = dial(asked.Dial)
	case asked.Start != nil:
		pid, err = start(asked, files[0], files[1:])
	default: // a gob leaves out a port of zero
		file, err = listen(*cmp.Or(asked.Listen, new(0)))
	}
	return pid, file, err
}

func mount(overlay Overlay) error {
	// Folders are named by descriptor, since a comma or a colon in a path would end the option.
	var names []string
	for _, dir := range append([]string{overlay.Upper, overlay.Work}, overlay.Lower...) {
		folder, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer folder.Close()
		names = append(names, fmt.Sprint("/proc/self/fd/", folder.Fd()))
	}
	// With volatile, unmounting does not sync the whole disk. It leaves a mark that forbids the next mount.
	if err := os.RemoveAll(filepath.Join(overlay.Work, "work")); err != nil {
		return err
	}
	// With index=off, a folder may be mounted again while the kernel is still taking its last mount down.
	options := fmt.Sprintf("userxattr,volatile,index=off,upperdir=%s,workdir=%s,lowerdir=%s", names[0], names[1], strings.Join(names[2:], ":"))
	if err := unix.Mount("overlay", overlay.Target, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount an overlay: %w", err)
	}
	return nil
}

func listen(port int) (*os.File, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.File()
}

// dial also tries IPv6, where servers that are told "localhost" often listen.
func dial(port int) (*os.File, error) {
	dialer := net.Dialer{Timeout: time.Second}
	conn, err := dialer.Dial("tcp4", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		conn, err = dialer.Dial("tcp6", fmt.Sprint("[::1]:", port))
	}
	if err != nil {
		return nil, fmt.Errorf("nothing listens on port %d", port)
	}
	defer conn.Close()
	return conn.(*net.TCPConn).File()
}

func start(asked request, status *os.File, files []*os.File) (pid int, err error) {
	cmd := &exec.Cmd{
		Path: asked.Start[0], Args: asked.Start, Env: append([]string{}, asked.Env...), Dir: asked.Dir,
		Stdout: files[0], Stderr: files[1], ExtraFiles: files[2:], SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = cmd.Start()
	for _, file := range files {
		_ = file.Close()
	}
	if err != nil {
		return 0, errors.Join(err, status.Close())
	}
	go func() {
		defer status.Close()
		_ = cmd.Wait() // the exit code tells
		_, _ = fmt.Fprintln(status, cmd.ProcessState.ExitCode())
	}()
	return cmd.Process.Pid, nil
}
