package measure

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

func (e *bench) storedBytes() (total int64) {
	e.must(fs.WalkDir(os.DirFS(e.state), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(entry.Name()) == ".blk" {
			info, _ := entry.Info()
			total += info.Size()
		}
		return err
	}))
	return total
}

// BenchmarkStep gives the cost of a step, broker included, as runs and workspaces grow.
func BenchmarkStep(b *testing.B) {
	binary := build(b)
	for _, size := range []struct{ runs, steps, files int }{{10, 200, 100}, {1, 2000, 100}, {10, 200, 100_000}} {
		b.Run(fmt.Sprintf("steps=%d/files=%d", size.steps, size.files), func(b *testing.B) {
			e := newBench(b, binary, size.steps, 0)
			e.fill(size.files)
			var cpu time.Duration
			for b.Loop() {
				_, used := e.batch("explore", size.runs, 1)
				cpu += used
			}
			steps := float64(b.N * size.runs * size.steps)
			b.ReportMetric((cpu+e.stopBroker()).Seconds()*1000/steps, "cpu-ms/step")
			b.ReportMetric(float64(e.storedBytes())/steps, "stored-B/step")
		})
	}
}

// BenchmarkDraft gives the cost of a step with files in the run's draft, less what a run of two steps costs with as many.
func BenchmarkDraft(b *testing.B) {
	binary := build(b)
	const steps = 1000
	for _, files := range []int{1, 2000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			cost := func(steps int) time.Duration {
				e := newBench(b, binary, steps, 0)
				e.first = fmt.Sprintf(`"name":"shell","arguments":"{\"command\":\"mkdir new; seq -f new/%%g %d | xargs touch\"}"`, files)
				run := e.command("run", "--agent", "build", "Look.")
				_ = run.Run() // its proposals wait
				return cpuTime(run) + e.stopBroker()
			}
			var cpu time.Duration
			for b.Loop() {
				cpu += cost(steps+2) - cost(2)
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N*steps), "cpu-ms/step")
		})
	}
}

// BenchmarkStore times whole commands as finished tasks pile up. Each has written a file.
func BenchmarkStore(b *testing.B) {
	binary := build(b)
	for _, tasks := range []int{200, 10_000} {
		b.Run(fmt.Sprint("tasks=", tasks), func(b *testing.B) {
			e := newBench(b, binary, 5, 0)
			e.first = `"name":"write_file","arguments":"{\"file_path\":\"ignored/NUMBER\",\"content\":\"x\"}"`
			e.must(os.WriteFile(filepath.Join(e.workspace, ".gitignore"), []byte("ignored\n"), 0o644))
			e.env = append(e.env, "ERRAND_ALLOW=**")
			reports, _ := e.batch("build", tasks, 50)
			oldest := regexp.MustCompile(`task_\w+`).FindString(reports)
			e.first = ""
			for name, args := range map[string][]string{
				"ps": {"ps"}, "page": {"ps", "--all", "--limit", "50"}, "proposals": {"proposals"}, "stats": {"stats"},
				"show": {"show", oldest}, "short-id": {"show", oldest[:11]}, "run": {"run", "--agent", "explore", "Look."},
			} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						e.errand(args...)
					}
				})
			}
			for name, signal := range map[string]syscall.Signal{"cold": syscall.SIGTERM, "killed": syscall.SIGKILL} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						b.StopTimer()
						e.errand("run", "--agent", "explore", "Look.")
						e.must(e.broker.Process.Signal(signal))
						_ = e.broker.Wait() // it tells of the signal
						b.StartTimer()
						e.startBroker()
						e.errand("ps")
					}
				})
			}
		})
	}
}
