package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// BenchmarkOverhead compares an empty command on 50,000 tracked files with one git status there.
func BenchmarkOverhead(b *testing.B) {
	need.Bubblewrap(b)
	dir := b.TempDir()
	for i := range 50_000 {
		name := filepath.Join(dir, fmt.Sprintf("%d/%d/%d.txt", i/1000, i/20%50, i))
		must(b, os.MkdirAll(filepath.Dir(name), 0o755))
		must(b, os.WriteFile(name, []byte("x\n"), 0o644))
	}
	git := func(line string) { must(b, exec.Command("sh", "-ec", "cd $0; "+line, dir).Run()) }
	git("git init -q; git add -A; git -c user.name=a -c user.email=a@example.com commit -qm first; git status")
	w, err := workspace.Open(dir)
	must(b, err)
	defer w.Close()
	run := func(session *sandbox.Session) {
		_, err := session.Run(b.Context(), workspace.View{Workspace: w}, sandbox.Command{Line: "true", Timeout: time.Minute})
		must(b, err)
	}
	b.Run("git status", func(b *testing.B) {
		for b.Loop() {
			git("git status")
		}
	})
	b.Run("first command", func(b *testing.B) {
		for b.Loop() {
			session := sandbox.New(sandbox.Options{Dir: b.TempDir()}).Session("")
			run(session)
			session.Close()
		}
	})
	b.Run("later command", func(b *testing.B) {
		session := sandbox.New(sandbox.Options{Dir: b.TempDir()}).Session("")
		defer session.Close()
		for run(session); b.Loop(); {
			run(session)
		}
	})
}
