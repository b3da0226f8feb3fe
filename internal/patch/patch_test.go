package patch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/patch"
)

func file(content string) patch.File {
	return patch.File{Content: []byte(content), Mode: 0o755, Exists: true}
}

func TestUnifiedReadsAsGitsDoes(t *testing.T) {
	got := patch.Unified("f.txt", "f.txt", file("1\n2\n3\n4\n5\n6\n7\n8\n9"), file("1\n2\n3\n4\n5\n6\nseven\n8\n9"))
	want := "diff --git a/f.txt b/f.txt\n--- a/f.txt\n+++ b/f.txt\n@@ -4,6 +4,6 @@\n 4\n 5\n 6\n-7\n+seven\n 8\n 9\n\\ No newline at end of file\n"
	if string(got) != want {
		t.Errorf("got\n%s", got)
	}
	if got := patch.Unified("f.txt", "f.txt", file("x"), file("x")); got != nil {
		t.Errorf("no change gave\n%s", got)
	}
}

func TestCountIsNotFooledByLinesThatLookLikeHeaders(t *testing.T) {
	diff := patch.Unified("f", "f", file("-- a/f\nx\n"), file("++ b/f\n@@\ndiff\nx\n"))
	if added, removed := patch.Count(slices.Concat(diff, diff)); added != 6 || removed != 2 {
		t.Errorf("got +%d -%d", added, removed)
	}
}

func randomVersions(random *rand.Rand) (before, after patch.File) {
	odd := []string{"\n", "\r\n", "}\n", "x\r\n", "caf\xe9\n", "\x00\n", "-- a/f\n", "\\ No newline at end of file\n", "\ufeff", "a\rb\n", " \t\n"}
	variety := []int{1, 5, 10000}[random.IntN(3)]
	line := func() string {
		if random.IntN(3) == 0 {
			return odd[random.IntN(len(odd))]
		}
		return fmt.Sprintln(random.IntN(variety))
	}
	var a, b string
	rate := 1 + random.IntN(30)
	for range random.IntN([]int{3, 30, 1500}[random.IntN(3)]) {
		shared := line()
		a += shared
		if random.IntN(rate) > 0 {
			b += shared
		}
		if random.IntN(rate) == 0 {
			b += line()
		}
	}
	version := func(content string) patch.File {
		switch random.IntN(8) {
		case 0:
			return patch.File{}
		case 1, 2:
			return file(strings.TrimSuffix(content, "\n"))
		}
		return file(content)
	}
	return version(a), version(b)
}

func TestGitApplyTurnsBeforeIntoAfter(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	names := []string{"%d.txt", "a b/%d c.txt", `%d "q".txt`, `%d\x`, "résumé 一%d", "%d ", "%d\ttab", "-%d'"}
	var all []byte
	want := map[string]patch.File{}
	for i := range 600 {
		name := fmt.Sprintf(names[i%len(names)], i)
		before, after := randomVersions(random)
		if before.Exists {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, before.Content, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		all, want[name] = append(all, patch.Unified(name, name, before, after)...), after
	}
	apply := exec.Command("git", "apply", "--whitespace=nowarn")
	apply.Dir, apply.Stdin, apply.Env = dir, bytes.NewReader(all), []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, after := range want {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if after.Exists != (err == nil) || !bytes.Equal(content, after.Content) {
			t.Fatalf("%q: got %q, %v; want %q", name, content, err, after.Content)
		}
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode()&0o100 == 0 {
			t.Fatalf("%q lost its mode", name)
		}
	}
}

// generate returns count lines that repeat after period, with every nth one changed.
func generate(count, period, nth int) patch.File {
	var content []byte
	for i := range count {
		if i%nth == nth/2 {
			content = append(content, "changed "...)
		}
		content = fmt.Appendf(content, "line %9d of a large file\n", i%period)
	}
	return patch.File{Content: content, Exists: true}
}

const never = 1 << 30

func TestScatteredEditsGiveASmallPatch(t *testing.T) {
	for _, period := range []int{never, 7} {
		added, removed := patch.Count(patch.Unified("f", "f", generate(50_000, period, never), generate(50_000, period, 50)))
		if added != removed || added < 1000 || added > 1100 {
			t.Errorf("1000 changes to lines of period %d: +%d -%d", period, added, removed)
		}
	}
}

func BenchmarkUnified16MiB(b *testing.B) {
	const lines = 540_000
	for _, c := range []struct {
		name        string
		period, nth int
	}{{"one line", never, lines}, {"scattered", never, 1000}, {"rewrite", never, 1}, {"repetitive", 7, 3}} {
		before, after := generate(lines, c.period, never), generate(lines, c.period, c.nth)
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				patch.Unified("f", "f", before, after)
			}
		})
	}
}
