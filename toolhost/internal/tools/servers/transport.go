package servers

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
)

const (
	// keeper ends the server's whole process group once its pipe closes, which it also does if errand is killed.
	keeper = `(read -r _ <&3; kill -KILL 0) </dev/null >/dev/null 2>&1 & exec "$@" 3<&-`
	// grace is how long a server has to leave by itself once its input has ended.
	grace     = 500 * time.Millisecond
	saidBytes = 400
)

func (s *server) transport(c *connection) (mcp.Transport, error) {
	if s.entry.URL == "" {
		return s.launch(c, s.expander())
	}
	r, err := s.remote()
	if err != nil {
		return nil, err
	}
	return r.transport(), nil
}

func (s *server) launch(c *connection, expander *expander) (mcp.Transport, error) {
	line := make([]string, len(s.entry.Command))
	for i, word := range s.entry.Command {
		line[i] = config.ExpandHome(expander.expand(word))
	}
	if strings.Contains(line[0], "/") && !filepath.IsAbs(line[0]) {
		line[0] = filepath.Join(s.pool.Dir, line[0])
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", keeper, "sh"}, line...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = s.pool.Dir, s.pool.inherited(), &syscall.SysProcAttr{Setsid: true}, grace
	for name, value := range s.entry.Env {
		cmd.Env = append(cmd.Env, name+"="+expander.expand(value))
	}
	if expander.err != nil {
		return nil, expander.err
	}
	said := new(lastWords)
	kept, keep, keepErr := os.Pipe()
	from, out, outErr := os.Pipe()
	to, inErr := cmd.StdinPipe()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = out, said, []*os.File{kept}
	err := errors.Join(keepErr, outErr, inErr)
	if err == nil {
		err = cmd.Start()
	}
	_ = errors.Join(kept.Close(), out.Close())
	if err != nil {
		_ = errors.Join(keep.Close(), from.Close())
		return nil, fmt.Errorf("start it: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its last words say more than its status
		_ = keep.Close()
		close(exited)
	}()
	c.said = said.String
	c.stop = func() {
		_ = to.Close()
		select {
		case <-exited:
		case <-time.After(grace):
			_ = keep.Close()
			<-exited
		}
	}
	return &mcp.IOTransport{Reader: filterLines(from, onlyMessages), Writer: to}, nil
}

// lastWords keeps the end of a server's standard error.
type lastWords struct {
	mu   sync.Mutex
	tail string
}

func (l *lastWords) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = text.Tail(l.tail+string(p), 8*saidBytes)
	return len(p), nil
}

func (l *lastWords) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tail
}

// explain words a failure for the log, so without the values that the server was given.
func (s *server) explain(c *connection, err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	told := text.Brief(s.redact(err.Error()), saidBytes)
	if said := strings.Join(strings.Fields(s.redact(c.said())), " "); said != "" {
		told += "; it said: " + text.Tail(said, saidBytes)
	}
	switch signIn := "; run 'errand login " + s.entry.Name + "' where the toolhost runs"; {
	case errors.Is(err, errScope):
		told += signIn
	case strings.Contains(told, "Unauthorized"):
		told += signIn + ", or give it a token in its headers"
	}
	return strings.ToValidUTF8(told, "\uFFFD")
}
