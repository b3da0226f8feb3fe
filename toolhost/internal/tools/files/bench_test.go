package files_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/errand/errand/toolhost/internal/tools/files"
)

func BenchmarkRead4KB(b *testing.B) {
	v := view(b, map[string]string{"src/a.go": strings.Repeat("\tvalue := compute(input, other) // why\n", 105)})
	b.ReportAllocs()
	for b.Loop() {
		_, _, _, err := files.Read(v, files.ReadArgs{File: named("src/a.go")})
		must(b, err)
	}
}

func goSource(b *testing.B) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	must(b, err)
	return strings.TrimSpace(string(root)) + "/src"
}

// Each pattern has fewer hits than the cap, so that the whole tree is searched.
func BenchmarkGrepGoSource(b *testing.B) {
	dir := goSource(b)
	v := open(b, dir)
	for _, c := range []struct{ name, pattern string }{
		{"literal", "ErrUnexpectedEOF ="},
		{"ignoring case", "(?i)deadline exceeded"},
		{"expression", `func \(\w+ \*\w+\) Close\w+\(`},
		{"no literal", `^[A-Z]{12}[a-z]{12}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if output, err := files.Grep(b.Context(), v, files.GrepArgs{Pattern: c.pattern}); err != nil || strings.Contains(output, "[The first") {
					b.Fatal("the search ended early: ", err)
				}
			}
		})
		b.Run(c.name+" by ripgrep", func(b *testing.B) {
			if _, err := exec.LookPath("rg"); err != nil {
				b.Skip("rg is not on PATH")
			}
			for b.Loop() {
				ripgrep := exec.Command("rg", "--no-config", "--hidden", "--line-number", c.pattern, dir)
				if _, err := ripgrep.Output(); err != nil && ripgrep.ProcessState.ExitCode() != 1 { // 1 is no match
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkGlobGoSource(b *testing.B) {
	v := open(b, goSource(b))
	for b.Loop() {
		_, err := files.Glob(b.Context(), v, files.GlobArgs{Pattern: "**/*_test.go"})
		must(b, err)
	}
}
