package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

// limitFiles caps the size of the files that the running broker writes, which stands in for a full disk.
func (s *shell) limitFiles(bytes uint64) {
	written, err := os.ReadFile(filepath.Join(s.state, "broker.pid"))
	s.must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
	s.must(err)
	s.must(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
}

func TestAFullStateDiskEndsCommandsWithItsCauseUntilThereIsRoom(t *testing.T) {
	s := newShell(t, scripted.Steps(read, edit, done))
	out, _ := s.errand(exitAwaiting, "run", "--json", "--agent", "build", "Change it.")
	waiting := decode(s, out, new(pb.Report)).GetId()
	log, err := os.Stat(s.firstBlock())
	s.must(err)
	s.limitFiles(uint64(log.Size()) + 500)

	_, said := s.errand(exitFailed, "run", "--agent", "build", "Change it too.")
	s.contains(said, "file too large", "Make room", "errand resume")
	interrupted := regexp.MustCompile(`errand resume (task_\w+)`).FindStringSubmatch(said)[1]
	_, said = s.errand(exitFailed, "approve", waiting)
	s.contains(said, "file too large", "Make room")
	s.contains(s.get("a.txt"), "alpha\n")
	listed, _ := s.errand(exitOK, "ps")
	s.contains(listed, interrupted)

	s.limitFiles(unix.RLIM_INFINITY)
	s.errand(exitAwaiting, "resume", interrupted)
	s.errand(exitOK, "approve", waiting)
	s.contains(s.get("a.txt"), "alpha beta\n")
}
