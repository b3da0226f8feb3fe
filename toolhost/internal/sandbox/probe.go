package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/toolhost/internal/workspace"
)

const probeTimeout = 30 * time.Second

// probeScript tries each escape. What came of them is judged from outside, where the sandbox cannot fake it.
const probeScript = `echo started; cat .env "$1/.env" 2>/dev/null; { echo x >"$1/written"; echo x >"$2/written"; } 2>/dev/null
bash -c ": >/dev/tcp/127.0.0.1/$3" 2>/dev/null || nc -z 127.0.0.1 "$3" 2>/dev/null; true`

// prove returns nil if a backend runs a command, and keeps it from writing outside its view, from reading a
// closed file and from reaching this process's loopback. So a backend that is wrong on some machine fails closed.
func (r *Runner) prove(candidate backend) error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	outside, err := r.environments.temporary()
	if err != nil {
		return err
	}
	defer outside.release()
	const secret = "closed-to-commands"
	dir := outside.tmp()
	if err := os.WriteFile(filepath.Join(dir, ".env"), []byte(secret), 0o600); err != nil {
		return err
	}
	files, err := workspace.Open(dir)
	if err != nil {
		return err
	}
	defer files.Close()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()

	session := &Session{runner: r.forProbe(), backend: candidate, bare: true}
	defer session.Close()
	program := []string{shell, "-c", probeScript, "probe", files.Dir(), outside.home(), strconv.Itoa(portOf(listener))}
	outcome, err := session.execute(ctx, workspace.View{Workspace: files}, program, Command{Timeout: probeTimeout})
	if err == nil && !strings.HasPrefix(outcome.Whole(), "started") {
		err = errors.New(outcome.Summary())
	}
	if err != nil && runtime.GOOS == "linux" {
		return fmt.Errorf("%s does not work here (%w): %s", candidate.describe(), err, remedy(err.Error()))
	} else if err != nil {
		return fmt.Errorf("%s does not work here: %w", candidate.describe(), err)
	}

	var escapes []string
	if exists(filepath.Join(dir, "written")) || exists(filepath.Join(outside.home(), "written")) {
		escapes = append(escapes, "write outside its view")
	}
	if strings.Contains(outcome.Whole(), secret) {
		escapes = append(escapes, "read a closed file")
	}
	if wasReached(listener) {
		escapes = append(escapes, "reach this machine's loopback")
	}
	if len(escapes) > 0 {
		return fmt.Errorf("%s does not hold here: a command could %s", candidate.describe(), strings.Join(escapes, ", and "))
	}
	return nil
}

// wasReached connects once itself. Connections are accepted in order, so any other comes first.
func wasReached(listener net.Listener) bool {
	own, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return true
	}
	defer own.Close()
	first, err := listener.Accept()
	if err != nil {
		return true
	}
	defer first.Close()
	return first.RemoteAddr().String() != own.LocalAddr().String()
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
