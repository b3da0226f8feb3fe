package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
)

const (
	shell = "/bin/sh"
	// launcher reports that the sandbox has started, which its exit code could not tell from a failing command, and
	// afterwards whether any process is left. It expands none of the arguments. Under bubblewrap it is the first
	// process, whose end is that of all the others.
	launcher = `umask 022; printf s >&3 && "$@" 3>&-; status=$?; [ $$ = 1 ] && kill -0 -1 2>/dev/null && printf l >&3; exit $status`
	// drainTime is how long output may stay open after the command has ended, which takes a process outside a sandbox.
	drainTime = 500 * time.Millisecond
)

var errNotStarted = errors.New("the sandbox did not start")

// process is one execution of a command.
type process struct {
	space space
	// wrapper is the backend's program and its arguments, if any.
	wrapper, command []string
	// copiedFiles are files that the wrapper reads by descriptor, and closes.
	copiedFiles []string
	dir         string
	env         variables
	clock       *clock
	limits      limits
	live        io.Writer
	masker      *secret.Masker
	proxy       *proxy.Proxy
	proxyPort   int
	// started, if set, is told the process's id.
	started func(pid int)
}

// copyIn returns the descriptor at which the wrapper will find a file. Those below it are the output's and the launcher's.
func (p *process) copyIn(name string) string {
	p.copiedFiles = append(p.copiedFiles, name)
	return strconv.Itoa(3 + len(p.copiedFiles))
}

func (p *process) start(output, report *os.File) (pid int, wait func() int, err error) {
	files := []*os.File{output, output, report}
	for _, name := range p.copiedFiles {
		input, err := os.Open(name)
		if err != nil {
			return 0, nil, err
		}
		defer input.Close()
		files = append(files, input)
	}
	return p.space.Start(slices.Concat(p.wrapper, []string{shell, "-c", launcher, "sh"}, p.command), p.env.list(), p.dir, files...)
}

// overLimit is why a command was cut off.
type overLimit struct {
	message string
	disk    bool
}

func (o overLimit) Error() string { return o.message }

// run returns what the process printed also if ctx ends first.
func (p *process) run(ctx context.Context) (Outcome, error) {
	limited, cutOff := context.WithCancelCause(ctx)
	defer cutOff(nil)
	defer p.clock.start(func() {
		cutOff(overLimit{message: fmt.Sprintf("Timed out: stopped at the time limit of %s.", p.clock.limit)})
	})()
	outcome := Outcome{output: newOutput(p.live, p.masker, func() {
		cutOff(overLimit{message: fmt.Sprintf("Stopped: it printed more than %d MiB.", maxOutputBytes>>20)})
	})}

	code, reported, err := p.wait(limited, cutOff, outcome.output)
	limit, over := errors.AsType[overLimit](context.Cause(limited))
	switch {
	case ctx.Err() != nil:
		return outcome, ctx.Err()
	case err != nil:
		return outcome, fmt.Errorf("start the command: %w", err)
	case over && (limit.disk || code != 0):
		outcome.CutOff, outcome.overran = limit.message, limit.disk
	case reported == "":
		return outcome, fmt.Errorf("%w: %s", errNotStarted, strings.TrimSpace(outcome.output.ends("")))
	default:
		outcome.ExitCode, outcome.leftProcesses = code, strings.HasSuffix(reported, "l")
	}
	return outcome, nil
}

// wait returns the exit code, and what the launcher reported.
func (p *process) wait(ctx context.Context, cutOff context.CancelCauseFunc, output *output) (code int, reported string, err error) {
	reports, report, err := os.Pipe()
	if err != nil {
		return 0, "", err
	}
	defer reports.Close()
	printed, printing, err := os.Pipe()
	if err != nil {
		return 0, "", errors.Join(err, report.Close())
	}
	defer printed.Close()
	watch := p.limits.watch()
	pid, wait, err := p.start(printing, report)
	if err = errors.Join(err, printing.Close(), report.Close()); err != nil {
		return 0, "", err
	}
	if p.started != nil {
		p.started(pid)
	}
	// The group includes the sandbox's first process.
	killGroup := func() bool { return syscall.Kill(-pid, syscall.SIGKILL) == nil }
	spare := context.AfterFunc(ctx, func() { killGroup() })
	go watch.until(ctx, pid, cutOff)
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(output, printed) // it ends at the deadline below
	}()

	code = wait()
	spare()
	killed := killGroup() // what it left behind, where there is no namespace to end that
	deadline := time.Now().Add(drainTime)
	_ = errors.Join(printed.SetReadDeadline(deadline), reports.SetReadDeadline(deadline))
	<-copied
	if over := watch.disk(); over != nil {
		cutOff(over)
	}
	said, _ := io.ReadAll(reports)
	if killed && len(said) > 0 {
		said = append(said, 'l')
	}
	return code, string(said), nil
}

// clock keeps a command's time limit, which does not run while a person is being asked.
type clock struct {
	// limit is zero for none.
	limit time.Duration

	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration
	since  time.Time
	pauses int
}

func newClock(limit time.Duration) *clock { return &clock{limit: limit, left: limit} }

func (c *clock) start(expire func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit == 0 {
		return func() {}
	}
	timer := time.AfterFunc(c.left, expire)
	c.timer, c.since = timer, time.Now()
	return func() { timer.Stop() }
}

func (c *clock) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		return func() {}
	}
	c.pauses++
	if c.pauses == 1 {
		c.timer.Stop()
		c.left -= time.Since(c.since)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pauses--
		if c.pauses == 0 {
			c.since = time.Now()
			c.timer.Reset(c.left)
		}
	}
}
