package review

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	pb "github.com/errand/errand/proto/errand/v1"
)

func TestLines(t *testing.T) {
	got := Lines(&pb.Patch{Diff: []byte("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -9,2 +19,3 @@\n same\r\n--- a/old\n+@@ -1 +1 @@\n+a\rb\n\\ No newline at end of file\n")})
	want := []Line{
		{Kind: Header, Hunk: 1, Text: "@@ -9,2 +19,3 @@"},
		{Kind: Same, Hunk: 1, Old: 9, New: 19, Text: `same\r`},
		{Kind: Removed, Hunk: 1, Old: 10, Text: "-- a/old"},
		{Kind: Added, Hunk: 1, New: 20, Text: "@@ -1 +1 @@"},
		{Kind: Added, Hunk: 1, New: 21, Text: `a\rb`, Hidden: true},
		{Kind: Note, Hunk: 1, Text: `\ No newline at end of file`},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func FuzzStyleKeepsTheText(f *testing.F) {
	f.Add("main.go", "@@ -1 +1 @@\n-return \"é\" /* open\n+return \"è\" /* open\n still */ 12\n")
	f.Add("a.md", "@@ -1 +1 @@\n+```go\n+\x1b[2J\xff\n")
	f.Add(".git", "# commit abc\n# \n# @@ -1 +1 @@\n# +x\n")
	f.Fuzz(func(t *testing.T, path, diff string) {
		lines := Lines(&pb.Patch{Proposal: &pb.Proposal{Path: path}, Diff: []byte(diff)})
		Style(path, lines)
		for _, line := range lines {
			var shown strings.Builder
			for _, span := range line.Spans {
				shown.WriteString(span.Text)
			}
			if shown.String() != line.Text || strings.Contains(line.Text, "\x1b") {
				t.Errorf("%q is shown as %q", line.Text, &shown)
			}
		}
	})
}

func TestSourceComesFirstAndNoFlagIsLostInASummary(t *testing.T) {
	changed := func(path string) *pb.Proposal { return &pb.Proposal{Path: path, Base: "a", Hash: "b"} }
	files := Files([]*pb.Proposal{
		changed("go.sum"), changed("main.go"), changed(".github/workflows/ci.yml"), changed("docs/AGENTS.md"),
		{Path: "a_test.go", Base: "a", WeakensTests: true}, {Path: "yarn.lock", Base: "a", Hash: "b", AddsSecret: true},
		{Path: "old", Base: "a", MovedTo: "new"}, {Path: "new", Hash: "a", MovedFrom: "old"},
	})
	var order []string
	for _, file := range files {
		order = append(order, file.GetPath())
	}
	if got, want := strings.Join(order, " "), ".github/workflows/ci.yml a_test.go docs/AGENTS.md main.go new yarn.lock go.sum"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	want := []string{"deleted: a_test.go", "adds a secret: yarn.lock", "weakens or removes tests: a_test.go", "CI file: .github/workflows/ci.yml", "agent instructions: docs/AGENTS.md"}
	if got := Warnings(files); !slices.Equal(got, want) || Summary(files) != "5 changed, 1 moved, 1 deleted" {
		t.Errorf("got %q for %s", got, Summary(files))
	}
}
