package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/ids"
)

// maxSocketPath is below the kernel's limit on both Linux and macOS.
const maxSocketPath = 100

// Attach returns the options that connect to a state folder's broker. Whenever
// none answers, they start one by running command, which must call Serve and print its
// error on standard output: a full disk would keep it out of the log.
func Attach(stateDir string, command ...string) ([]nats.Option, error) {
	socket, err := prepare(stateDir)
	if err != nil {
		return nil, err
	}
	return []nats.Option{
		nats.SetCustomDialer(dialer{stateDir, socket, command}),
		nats.SkipHostLookup(),
		// The default of 2s is short for a laptop that starts sixty commands at once.
		nats.Timeout(30 * time.Second),
	}, nil
}

// prepare makes the state folder and returns the path of its socket.
func prepare(stateDir string) (string, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return "", fmt.Errorf("create the state folder (--state-dir): %w", err)
	}
	folder, name := filepath.Join(stateDir, "run"), "broker.sock"
	if len(folder)+1+len(name) > maxSocketPath {
		resolved, err := filepath.EvalSymlinks(stateDir)
		if err != nil {
			return "", err
		}
		// Not TMPDIR: the broker and every command must agree on it, and it may be long too.
		folder, name = "/tmp/errand-"+strconv.Itoa(os.Getuid()), ids.Digest(resolved)+".sock"
	}
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(folder)
	if err != nil {
		return "", err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); !ok || int(owner.Uid) != os.Getuid() || !info.IsDir() || info.Mode().Perm()&0o077 != 0 {
		return "", fmt.Errorf("%s must be a folder that only you can open, as it holds the broker's socket", folder)
	}
	return filepath.Join(folder, name), nil
}

// StartError says why no broker could be started. Another try would fail in the same way.
type StartError struct{ error }

type dialer struct {
	stateDir, socket string
	command          []string
}

func (d dialer) Dial(string, string) (net.Conn, error) {
	if conn, err := net.Dial("unix", d.socket); err == nil {
		return conn, nil
	}
	logFile := filepath.Join(d.stateDir, "broker.log")
	exited, err := d.spawn(logFile)
	if err != nil {
		return nil, StartError{fmt.Errorf("start the local broker: %w", err)}
	}
	for deadline := time.Now().Add(startPatience); time.Now().Before(deadline); {
		if conn, err := net.Dial("unix", d.socket); err == nil {
			return conn, nil
		}
		select {
		case err := <-exited:
			if err != nil {
				return nil, err
			}
		case <-time.After(pollEvery):
		}
	}
	return nil, fmt.Errorf("the local broker did not start: see %s", logFile)
}

func (d dialer) spawn(logFile string) (<-chan error, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	broker := exec.Command(d.command[0], d.command[1:]...)
	// It outlives this command, so it gets no keys, no terminal and no working folder.
	var said bytes.Buffer
	broker.Env, broker.Dir, broker.Stdout, broker.Stderr = []string{}, "/", &said, log
	broker.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := broker.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() {
		err := broker.Wait()
		if said.Len() > 0 {
			err = StartError{errors.New(said.String())}
		} else if err != nil {
			err = fmt.Errorf("the local broker failed (%w): see %s", err, logFile)
		}
		exited <- err
	}()
	return exited, nil
}

// HungUp reports whether a connection failed because the broker closed it, so that another try would start a new one.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
