package measure

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/test/need"
)

const (
	script, check = "sed -i s/v1/v2/ dep.txt", "! grep -rq v1 src dep.txt"
	// sample makes a repository with $1 files of 4 KB, and 20 commits that each change a tenth of them.
	sample = `git init -q -b main work && cd work && mkdir src && echo v1 > dep.txt
		for commit in $(seq 0 19); do
			for i in $(seq $1); do [ $commit != 0 ] && [ $((i % 10)) != $((commit % 10)) ] || od -An -N1300 -tx1 /dev/urandom > src/$i.txt; done
			git add -A && git commit -q --allow-empty -m change
		done && git gc -q && git clone -q --bare --template= . ../sample.git`
	plainLoop = `xargs -P8 -n1 sh -c 'dir=$(mktemp -d -p .) && git clone -q --depth=1 "$0" $dir && cd $dir && ` + script + ` && ` + check +
		` && git checkout -qb bump && git commit -qam bump' < repos.txt`
)

// BenchmarkCampaign compares a script and a check in many repositories with a plain shell loop, both eight at a time.
func BenchmarkCampaign(b *testing.B) {
	need.Bubblewrap(b)
	binary := build(b)
	for _, size := range []struct{ files, repos int }{{1, 200}, {300, 200}, {1, 2000}} {
		b.Run(fmt.Sprintf("files=%d/repos=%d", size.files, size.repos), func(b *testing.B) {
			e, dir := newBench(b, binary, 1, 0), b.TempDir()
			shell := func(line string) time.Duration {
				cmd, began := exec.Command("sh", "-c", line, "sh", fmt.Sprint(size.files)), time.Now()
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_AUTHOR_NAME=b", "GIT_COMMITTER_NAME=b", "EMAIL=b@example.com")
				if printed, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, printed)
				}
				return time.Since(began)
			}
			shell(sample)
			var list strings.Builder
			for i := range size.repos {
				remote := filepath.Join(dir, fmt.Sprint(i, ".git"))
				e.must(os.Symlink("sample.git", remote))
				fmt.Fprintln(&list, "file://"+remote)
			}
			e.must(os.WriteFile(filepath.Join(dir, "repos.txt"), []byte(list.String()), 0o600))
			var own, plain time.Duration
			var peak int64
			for round := 0; b.Loop(); round++ {
				cmd, began := e.command("campaign", "run", fmt.Sprint("bump", round), "--repos", filepath.Join(dir, "repos.txt"), "--script", script, "--check", check), time.Now()
				if printed, _ := cmd.CombinedOutput(); !strings.Contains(string(printed), fmt.Sprint(size.repos, " changed. ")) {
					b.Fatalf("%s", printed)
				}
				own, peak = own+time.Since(began), max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				if size.repos <= 200 {
					plain += shell(plainLoop)
				}
			}
			b.ReportMetric(own.Seconds()/float64(b.N), "errand-s")
			b.ReportMetric(plain.Seconds()/float64(b.N), "loop-s")
			b.ReportMetric(float64(peak)/1024, "errand-MB")
			b.ReportMetric(e.brokerPeak(), "broker-MB")
		})
	}
}
