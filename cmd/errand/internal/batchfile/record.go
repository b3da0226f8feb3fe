package batchfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/ids"
)

// ErrNoRecord means that no batch of these tasks was cut short.
var ErrNoRecord = errors.New("no such batch was cut short")

// Record is the file by which a batch that was cut short is found again. Its name gives each line's
// task its id, so a kill at any moment leaves no task unknown. It lists the lines that were submitted,
// which tells a task that has since been pruned from one that never started.
type Record struct {
	name string
	// file and lock are nil if it could not be kept.
	file *os.File
	lock *flock.Flock
	// earlier has the positions that were submitted before it was reopened.
	earlier map[int]bool
}

// Key identifies a file's tasks in one place, however the file is named or saved.
func Key(server, workspace string, lines []Line) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q", server, workspace)
	for _, line := range lines {
		fmt.Fprintf(sum, " %q %q", line.Agent, line.Prompt)
		io.WriteString(sum, line.Schema)
	}
	return ids.Digest(string(sum.Sum(nil)))
}

// Begin records a new batch. With an error it returns a Record that works, but cannot be reopened.
func Begin(folder, key string) (*Record, error) {
	r := &Record{name: fmt.Sprintf("%s-%d-%s", key, time.Now().UnixNano(), ids.Random())}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return r, err
	}
	_, err := r.open(folder)
	return r, err
}

// Reopen returns the latest batch with that key that was cut short.
func Reopen(folder, key string) (*Record, error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range slices.Backward(entries) {
		if !strings.HasPrefix(entry.Name(), key+"-") {
			continue
		}
		r := &Record{name: entry.Name(), earlier: map[int]bool{}}
		if held, err := r.open(folder); !held {
			return nil, cmp.Or(err, errors.New("that batch is still running in another process"))
		}
		content, err := os.ReadFile(r.file.Name())
		for entry := range strings.Lines(string(content)) {
			// A full disk may have cut an entry short, and its digits would name another line.
			if digits, whole := strings.CutSuffix(strings.TrimSpace(entry), "."); whole {
				if position, err := strconv.Atoi(digits); err == nil {
					r.earlier[position] = true
				}
			}
		}
		return r, err
	}
	return nil, ErrNoRecord
}

func (r *Record) open(folder string) (held bool, err error) {
	lock := flock.New(filepath.Join(folder, r.name))
	if held, err := lock.TryLock(); !held {
		return false, err
	}
	if r.file, err = os.OpenFile(lock.Path(), os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return false, errors.Join(err, lock.Close())
	}
	r.lock = lock
	return true, nil
}

// Task returns the id of the task at a position among the file's tasks.
func (r *Record) Task(position int) string {
	return ids.TaskPrefix + ids.Digest(fmt.Sprint(r.name, "/", position))
}

// MarkSubmitted notes that the task at a position is in the store. It is safe for concurrent use.
func (r *Record) MarkSubmitted(position int) {
	if r.file != nil {
		_, _ = fmt.Fprintf(r.file, "\n%d.", position) // the store knows too, until the task is pruned
	}
}

// SubmittedEarlier reports whether an earlier command submitted the task at a position.
func (r *Record) SubmittedEarlier(position int) bool { return r.earlier[position] }

// Close lets another process reopen the batch or, if all its tasks have ended, forgets it.
func (r *Record) Close(ended bool) {
	if r.file == nil {
		return
	}
	if ended {
		_ = os.Remove(r.file.Name()) // reopened, it would only report again
	}
	r.file.Close()
	r.lock.Close()
}
