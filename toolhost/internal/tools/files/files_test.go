package files_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Split, so that this file is no secret itself.
const privateKey = "-----BEGIN PRIVATE" + " KEY-----\nneedle\n"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) workspace.View {
	w, err := workspace.Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return workspace.View{Workspace: w, Overlay: workspace.Overlay{}}
}

func view(t testing.TB, contents map[string]string) workspace.View {
	dir := t.TempDir()
	for name, content := range contents {
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
	return open(t, dir)
}

func named(path string) files.File { return files.File{FilePath: path} }

func read(v workspace.View, path string, offset, limit int) string {
	output, _, _, err := files.Read(v, files.ReadArgs{File: named(path), Offset: offset, Limit: limit})
	return said(output, err)
}

func said(output string, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return output
}

// draft lays a change on the view, as the toolhost does.
func draft(v workspace.View) func(files.Change, error) string {
	return func(change files.Change, err error) string {
		if err == nil {
			v.Overlay[change.Path] = workspace.Draft(change.After)
		}
		return said(change.Output, err)
	}
}

// expect compares an output with want, where … stands for any text.
func expect(t *testing.T, got, want string) {
	t.Helper()
	if len(got) > tool.MaxBytes || !utf8.ValidString(got) {
		t.Errorf("%d bytes, or not UTF-8: %.200q", len(got), got)
	}
	parts := strings.Split(want, "…")
	rest, ok := strings.CutPrefix(got, parts[0])
	for _, part := range parts[1:] {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		ok = ok && found
	}
	if !ok || rest != "" && !strings.HasSuffix(want, "…") {
		t.Errorf("got %.400q, want %q", got, want)
	}
}

func TestRead(t *testing.T) {
	v := view(t, map[string]string{
		"a.txt": "\ufeffa\r\ncaf\xe9\nc", "sub/empty": "", "blob": "\x00", "wide.txt": "\xff\xfea\x00", "key.json": privateKey,
		"many": strings.Repeat("x\n", 2001), "long": strings.Repeat(strings.Repeat("一", 2001)+"\n", 20),
	})
	expect(t, read(v, "a.txt", 0, 0), "1\ta\n2\tcaf\ufffd\n3\tc\n")
	expect(t, read(v, "a.txt", 2, 1), "2\tcaf\ufffd\n[Lines 2-2 of 3. For the rest, use offset 3.]")
	expect(t, read(v, "many", 0, 1<<62), "1\tx\n…2000\tx\n[Lines 1-2000 of 2001. For the rest, use offset 2001.]")
	expect(t, read(v, "long", 0, 0), "1\t"+strings.Repeat("一", 2000)+" [line cut…use offset 9.]")
	expect(t, read(v, "sub/empty", 0, 0), "[The file is empty.]")
	expect(t, read(v, "a.txt", 4, 0), "error: …has 3 lines")
	expect(t, read(v, "a.txt", -1, 0), "error: …negative…")
	for name, want := range map[string]string{
		"": "file_path is required", "none": "none does not exist", "sub": "folder", "blob": "binary", "wide.txt": "UTF-16", "key.json": "private key",
	} {
		expect(t, read(v, name, 0, 0), "error: …"+want+"…")
	}
}

func TestChangesBuildOnTheDraft(t *testing.T) {
	v := view(t, map[string]string{"a.go": "one\n\ttwo words\nthree\n", "sub/b": "b\n", "key": privateKey})
	must(t, os.Symlink("a.go", v.Dir()+"/link"))
	edit := func(path, old, replacement string) string {
		return draft(v)(files.Edit(v, files.EditArgs{File: named(path), OldString: old, NewString: &replacement}))
	}
	write := func(path, content string) string {
		return draft(v)(files.Write(v, files.WriteArgs{File: named(path), Content: &content}))
	}
	remove := func(path string) string { return draft(v)(files.Delete(v, files.DeleteArgs{File: named(path)})) }

	expect(t, edit("link", "one", "1"), "Edited a.go at line 1.")
	expect(t, edit("a.go", "  two words", "  two more words"), "Edited a.go at line 2. …apart from whitespace…")
	expect(t, edit("a.go", "two more birds", "x"), "error: …not found in a.go…2\t\ttwo more words\n…")
	expect(t, edit("a.go", "3\tthree", "x"), "error: …Leave out the number…")
	expect(t, edit("a.go", "three", "three"), "error: this changes nothing…")
	expect(t, read(v, "a.go", 0, 0), "1\t1\n2\t\ttwo more words\n3\tthree\n")
	if file, _ := v.Read("a.go"); file.Mode != 0o700 {
		t.Errorf("the mode became %v", file.Mode)
	}
	expect(t, write("new/empty", ""), "Created new/empty (0 lines).")
	expect(t, write("sub/b", "B\n"), "Replaced sub/b (1 line).")
	expect(t, remove("sub/b"), "Deleted sub/b.")
	expect(t, remove("sub/b"), "error: …does not exist…")
	expect(t, remove("link"), "Deleted link.")
	for path, want := range map[string]string{
		"new": "is a folder", "sub": "is a folder", "dir/": "slash", "a.go/x/y": "a.go is a file", "new/empty/x": "new/empty is a file", "key": "private key",
	} {
		expect(t, write(path, "x"), "error: …"+want+"…")
	}
	expect(t, write("c", "\x00"), "error: …binary…")
	expect(t, write("c", strings.Repeat("x", workspace.MaxFileBytes+1)), "error: …16 MiB…")
	expect(t, draft(v)(files.Write(v, files.WriteArgs{File: named("c")})), "error: content is required")
	expect(t, draft(v)(files.Edit(v, files.EditArgs{File: named("a.go"), OldString: "1"})), "error: new_string is required")
}

func searchable(t *testing.T) workspace.View {
	v := view(t, map[string]string{
		".gitignore": "out/\n", "out/x.txt": "needle\n", ".env": "needle\n", "key.txt": privateKey, "blob": strings.Repeat("needle\n", 2000) + "\x00",
		"a.txt": "\ufeffneedle\r\nno\r\nNeedle caf\xe9", "src/b.go": "needle\n", "src/deep/c.ts": "needle\n", "gone.txt": "needle\n",
	})
	must(t, os.Symlink(".env", v.Dir()+"/link.txt"))
	draft(v)(files.Write(v, files.WriteArgs{File: named("new/d.go"), Content: new("a needle\n")}))
	draft(v)(files.Delete(v, files.DeleteArgs{File: named("gone.txt")}))
	return v
}

func TestGrep(t *testing.T) {
	v := searchable(t)
	for args, want := range map[files.GrepArgs]string{
		{Pattern: "needle"}: "a.txt:1:needle\nnew/d.go:1:a needle\nsrc/b.go:1:needle\nsrc/deep/c.ts:1:needle\n",
		{Pattern: "(?i)^needle( caf.)?$", Path: "a.txt"}:       "a.txt:1:needle\na.txt:3:Needle caf\ufffd\n",
		{Pattern: "needle", Include: "*.go"}:                   "new/d.go:1:a needle\nsrc/b.go:1:needle\n",
		{Pattern: "needle", Include: "src/**/*.{ts,tsx}"}:      "src/deep/c.ts:1:needle\n",
		{Pattern: "needle", Path: "src", Include: "deep/*.ts"}: "src/deep/c.ts:1:needle\n",
		{Pattern: "needle", Path: "new"}:                       "new/d.go:1:a needle\n",
		{Pattern: "needle", Path: "out"}:                       "out/x.txt:1:needle\n",
		{Pattern: "^$"}:                                        "No matches.\n",
		{Pattern: `needle\nno`}:                                "No matches. …one line at a time.\n",
		{Pattern: "needle", Path: "key.txt"}:                   "error: …private key…",
		{Pattern: "needle", Path: "link.txt"}:                  "error: …secrets…",
		{Pattern: "needle", Path: "none"}:                      "error: none does not exist…",
		{Pattern: "needle", Include: "["}:                      "error: …not a valid glob…",
		{Pattern: "("}:                                         "error: …missing closing )…",
		{}:                                                     "error: pattern is required",
	} {
		expect(t, said(files.Grep(t.Context(), v, args)), want)
	}
}

func TestGlob(t *testing.T) {
	v := searchable(t)
	for args, want := range map[files.GlobArgs]string{
		{Pattern: "**/*.go"}:                "new/d.go\nsrc/b.go\n",
		{Pattern: "**/*.txt"}:               "a.txt\nkey.txt\n",
		{Pattern: "{new,src/deep}/*"}:       "new/d.go\nsrc/deep/c.ts\n",
		{Pattern: "./deep/*", Path: "src"}:  "src/deep/c.ts\n",
		{Pattern: v.Dir() + "/src/**/*.ts"}: "src/deep/c.ts\n",
		{Pattern: "src/b.go"}:               "src/b.go\n",
		{Pattern: "*.go"}:                   "No files match. …**/…",
		{Pattern: "none/**"}:                "No files match.\n",
		{Pattern: "../*"}:                   "error: …outside…",
		{Pattern: "*", Path: "a.txt"}:       "error: a.txt is not a folder",
		{Pattern: "{a"}:                     "error: …not a valid glob…",
	} {
		expect(t, said(files.Glob(t.Context(), v, args)), want)
	}
}

func TestSearchesAreCutInAStableOrder(t *testing.T) {
	contents := map[string]string{"large": "", "wide": strings.Repeat(strings.Repeat("é", 5000)+"middle"+strings.Repeat("é", 5000)+"\n", 50)}
	var hits, paths string
	for i := range 1500 {
		name := fmt.Sprintf("%02d/%04d", i/40, i)
		contents[name] = fmt.Sprintln("rest", i%3)
		if i%3 == 0 && i < 300 {
			hits += name + ":1:rest 0\n"
		}
		if i < 100 {
			paths += name + "\n"
		}
	}
	v := view(t, contents)
	must(t, os.Truncate(v.Dir()+"/large", workspace.MaxFileBytes+1))
	grep := func(pattern string) string {
		return said(files.Grep(t.Context(), v, files.GrepArgs{Pattern: pattern}))
	}
	expect(t, grep("rest 0"), hits+"[The first 100 matches. For the rest, …")
	expect(t, grep("middle"), "wide:1:…émiddleé…[The first 12 matches.…")
	expect(t, grep("nowhere"), "No matches.\n[Not searched…1 file: large.]")
	expect(t, said(files.Glob(t.Context(), v, files.GlobArgs{Pattern: "*/*"})), paths+"[The first 100 of 1500 files.…")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := files.Grep(ctx, v, files.GrepArgs{Pattern: "rest"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAMadeUpFolderIsAnsweredWithThePathThatWasMeant(t *testing.T) {
	v := view(t, map[string]string{"src/a.py": "a\n", "a.py": "a\n", ".env": "KEY=1\n"})
	expect(t, read(v, "/home/user/src/a.py", 0, 0), "error: …outside the workspace…such as src/a.py")
	_, err := files.Edit(v, files.EditArgs{File: named("new.py"), OldString: "a", NewString: new("b")})
	expect(t, said("", err), "error: new.py does not exist…create this one with write_file")
	for _, name := range []string{"/home/user/b.py", "/home/user/.env", "/home/user/"} {
		if got := read(v, name, 0, 0); strings.Contains(got, "such as") {
			t.Errorf("%s: %s", name, got)
		}
	}
}
