package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
)

const (
	shell = "/bin/sh"
	// launcher reports that the sandbox has started, which its exit code could not tell from a failing command. It
	// expands none of the arguments. It stays as the sandbox's first process, whose end is that of all the others.
	launcher = `umask 022; echo >&3 && exec 3>&- 4>&- && "$@"; exit $?`
	// drainTime is how long output may stay open after the command has ended, which takes a process outside a sandbox.
	drainTime = 500 * time.Millisecond
)

var errNotStarted = errors.New("the sandbox did not start")

// process is one execution of a command.
type process struct {
	wrapper []string // bubblewrap and its arguments, if any
	command []string
	dir     string
	env     variables
	timeout time.Duration
	limits  limits
	live    io.Writer
	masker  *secret.Masker
	proxy   *proxy.Proxy
}

// overLimit is why a command was cut off.
type overLimit struct {
	message string
	disk    bool
}

func (o overLimit) Error() string { return o.message }

func (p process) run(ctx context.Context) (Outcome, error) {
	timed, cancel := context.WithTimeoutCause(ctx, p.timeout, overLimit{message: fmt.Sprintf("Timed out: stopped at the time limit of %s.", p.timeout)})
	defer cancel()
	limited, cutOff := context.WithCancelCause(timed)
	defer cutOff(nil)
	outcome := Outcome{output: newOutput(p.live, p.masker, func() {
		cutOff(overLimit{message: fmt.Sprintf("Stopped: it printed more than %d MiB.", maxOutputBytes>>20)})
	})}
	state, started, err := p.wait(limited, cutOff, outcome.output)
	limit, over := errors.AsType[overLimit](context.Cause(limited))
	switch {
	case ctx.Err() != nil:
		return outcome, ctx.Err()
	case over && (limit.disk || state == nil || !state.Success()):
		outcome.CutOff, outcome.overran = limit.message, limit.disk
	case state == nil:
		return outcome, fmt.Errorf("start the command: %w", err)
	case !started:
		return outcome, fmt.Errorf("%w: %s", errNotStarted, strings.TrimSpace(outcome.output.ends("")))
	default:
		outcome.ExitCode = state.ExitCode()
	}
	return outcome, nil
}

func (p process) wait(ctx context.Context, cutOff context.CancelCauseFunc, output *output) (state *os.ProcessState, started bool, err error) {
	ready, report, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	defer ready.Close()
	inherited, script := []*os.File{report}, launcher
	if p.proxy != nil {
		socket, err := serveProxy(ctx, p.proxy)
		if err != nil {
			return nil, false, errors.Join(err, report.Close())
		}
		defer socket.Close()
		inherited, script = append(inherited, socket), proxy.Helper+" "+strings.Join(p.proxy.Ports(), " ")+" || exit; "+script
	}
	line := slices.Concat(p.wrapper, []string{shell, "-c", script, "sh"}, p.command)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir, cmd.Env = p.dir, p.env.list()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, inherited
	// A session of its own has no terminal to type into. Its group includes the sandbox's first process.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	killGroup := func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Cancel, cmd.WaitDelay = killGroup, drainTime
	// --die-with-parent watches the thread that started it, which must therefore last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	watch := p.limits.watch()
	err = cmd.Start()
	_ = report.Close()
	if err != nil {
		return nil, false, err
	}
	go watch.until(ctx, cmd.Process.Pid, cutOff)
	err = cmd.Wait()
	_ = killGroup() // what it left in the background, where there is no sandbox
	if over := watch.disk(); over != nil {
		cutOff(over)
	}
	n, _ := ready.Read(make([]byte, 1))
	return cmd.ProcessState, n == 1, err
}

// serveProxy returns the socket over which the sandbox is to send its listeners, and serves those until ctx ends.
func serveProxy(ctx context.Context, through *proxy.Proxy) (*os.File, error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "proxy"), os.NewFile(uintptr(pair[1]), "proxy")
	defer ours.Close()
	socket, err := net.FileConn(ours)
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	go through.Serve(ctx, socket.(*net.UnixConn))
	return theirs, nil
}
