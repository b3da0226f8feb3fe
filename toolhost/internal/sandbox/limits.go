package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/errand/errand/internal/config"
)

const (
	defaultMemoryMiB = 8192
	defaultDiskMiB   = 16384
	defaultProcesses = 1024
	// lookEvery is how long a command can be over a limit. They are watched for because control groups need
	// rights that users lack, and the kernel's own limits count address space, which Go, Java and Node reserve by the gigabyte.
	lookEvery = 100 * time.Millisecond
)

// limits are what one command may use up. Its disk is all that its session keeps in dir.
type limits struct {
	memoryMiB, diskMiB, processes int
	dir                           string
}

func limitsOf(settings config.Shell, dir string) limits {
	return limits{cmp.Or(settings.MaxMemoryMiB, defaultMemoryMiB), cmp.Or(settings.MaxDiskMiB, defaultDiskMiB), cmp.Or(settings.MaxProcesses, defaultProcesses), dir}
}

type watch struct {
	limits
	mu sync.Mutex
	// measureAt is the free space at which the folder could be over its limit.
	measureAt int64
}

func (l limits) watch() *watch {
	return &watch{limits: l, measureAt: free(l.dir) - int64(l.diskMiB)<<20}
}

func (w *watch) until(ctx context.Context, pid int, cutOff context.CancelCauseFunc) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if over := cmp.Or(w.processesAndMemory(pid), w.disk()); over != nil {
			cutOff(over)
		}
	}
}

// processTree yields the folder in /proc of a process and of all below it. In a sandbox, an orphan stays in the tree.
func processTree(root int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for queue := []string{strconv.Itoa(root)}; len(queue) > 0; queue = queue[1:] {
			dir := "/proc/" + queue[0]
			if !yield(dir) {
				return
			}
			threads, _ := os.ReadDir(dir + "/task")
			for _, thread := range threads {
				children, _ := os.ReadFile(dir + "/task/" + thread.Name() + "/children")
				queue = append(queue, strings.Fields(string(children))...)
			}
		}
	}
}

// processesAndMemory finds nothing where there is no /proc.
func (w *watch) processesAndMemory(root int) error {
	var memory int64
	count := 0
	for dir := range processTree(root) {
		count++
		if count > w.processes {
			return overLimit{message: fmt.Sprintf("Stopped: it had more than %d processes, the user's max_processes under [shell].", w.processes)}
		}
		status, _ := os.ReadFile(dir + "/status")
		for _, field := range []string{"RssAnon:", "RssShmem:"} {
			var kib int64
			_, value, _ := strings.Cut(string(status), field)
			_, _ = fmt.Sscan(value, &kib) // one that has just ended has none
			memory += kib << 10
		}
	}
	if memory > int64(w.memoryMiB)<<20 {
		return overLimit{message: fmt.Sprintf("Stopped: it used more than %d MiB of memory, the user's max_memory_mib under [shell].", w.memoryMiB)}
	}
	return nil
}

// disk walks the folder only when the disk has filled by enough, since others write to it too.
func (w *watch) disk() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := free(w.dir)
	if now >= w.measureAt {
		return nil
	}
	room := int64(w.diskMiB)<<20 - used(w.dir)
	w.measureAt = now - max(room, 0)
	if room < 0 {
		return overLimit{fmt.Sprintf("Stopped: it wrote more than %d MiB, the user's max_disk_mib under [shell]. Ignored files and /tmp start afresh.", w.diskMiB), true}
	}
	return nil
}

func free(dir string) int64 {
	var stat syscall.Statfs_t
	_ = syscall.Statfs(dir, &stat)               // zero, if it cannot be known
	return int64(stat.Bfree) * int64(stat.Bsize) //nolint:unconvert // Bsize is narrower on macOS
}

func used(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return bytes
}
