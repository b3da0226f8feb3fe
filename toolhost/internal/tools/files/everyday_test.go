package files_test

import (
	"strings"
	"testing"

	"github.com/errand/errand/toolhost/internal/tools/files"
)

const composed, decomposed = "\u00dcber", "U\u0308ber"

func TestPathsAsModelsWriteThem(t *testing.T) {
	v := view(t, map[string]string{decomposed + "/a.md": "stored apart\n", "caf\u00e9.md": "stored whole\n", "src/a.go": "a\n", `odd\name`: "odd\n"})
	for name, want := range map[string]string{
		composed + "/a.md": "1\tstored apart\n", "cafe\u0301.md": "1\tstored whole\n", `src\a.go`: "1\ta\n", `.\src\a.go`: "1\ta\n",
		v.Dir() + "/" + composed + "/a.md": "1\tstored apart\n", `odd\name`: "1\todd\n", "~/notes.md": "error: …home folder…",
	} {
		expect(t, read(v, name, 0, 0), want)
	}
	expect(t, draft(v)(files.Write(v, files.WriteArgs{File: named(composed + `\new.md`), Content: new("x\n")})), "Created "+decomposed+"/new.md…")
}

func TestGlobsAsModelsWriteThem(t *testing.T) {
	v := view(t, map[string]string{
		"app/[id]/page.tsx": "x", "app/[[...all]]/page.tsx": "x", "a.yml": "x", "b.toml": "x", "c,d.txt": "x", "v1.go": "x", decomposed + ".md": "x",
	})
	for pattern, want := range map[string]string{
		"app/[id]/*.tsx": "app/[id]/page.tsx\n", "**/[[...all]]/*": "app/[[...all]]/page.tsx\n", `app/\[id\]/*`: "app/[id]/page.tsx\n", "v[0-9].go": "v1.go\n",
		"*.yml, *.toml": "a.yml\nb.toml\n", "*.{yml,toml}": "a.yml\nb.toml\n", "c,d.txt": "c,d.txt\n", composed + ".*": decomposed + ".md\n",
	} {
		expect(t, said(files.Glob(t.Context(), v, files.GlobArgs{Pattern: pattern})), want)
		expect(t, said(files.Grep(t.Context(), v, files.GrepArgs{Pattern: "x", Include: pattern})), strings.ReplaceAll(want, "\n", ":1:x\n"))
	}
}

func TestDenyHoldsInEverySpelling(t *testing.T) {
	v := view(t, map[string]string{decomposed + "/rent": "x", "app/[id]/secret": "x"})
	v.Workspace = v.Denying([]string{composed, "app/[id]/secret"})
	expect(t, said(files.Grep(t.Context(), v, files.GrepArgs{Pattern: "x"})), "No matches.\n")
	expect(t, read(v, composed+"/rent", 0, 0), "error: …deny list…")
}

func TestGrepContextCaseAndUTF16(t *testing.T) {
	v := view(t, map[string]string{"a": "1\nHit\n3\nhit\n5\n6\n7\nhit\n", "b": "hit\r\n2\r\n", "wide.ps1": "\xff\xfeh\x00"})
	expect(t, said(files.Grep(t.Context(), v, files.GrepArgs{Pattern: "hit", IgnoreCase: true, Context: 1})),
		"a-1-1\na:2:Hit\na-3-3\na:4:hit\na-5-5\n--\na-7-7\na:8:hit\n--\nb:1:hit\nb-2-2\n[Not searched, as UTF-16…wide.ps1.]")
}

func TestWhatAReadCutIsNotWrittenBack(t *testing.T) {
	long := strings.Repeat("word ", 600) + "END"
	v := view(t, map[string]string{"long": "head\n" + long + "\n", "many": strings.Repeat("x\n", 2001)})
	write := func(name, content string) string {
		change, err := files.Write(v, files.WriteArgs{File: named(name), Content: &content})
		return said(change.Output, err)
	}
	const refused = "error: …Use edit_file…"
	expect(t, write("long", strings.NewReplacer("1\t", "", "2\t", "").Replace(read(v, "long", 0, 0))), refused)
	expect(t, write("long", "HEAD\n"+long[:2000]+"\n"), refused)
	expect(t, write("many", read(v, "many", 0, 0)), refused)
	expect(t, write("long", "HEAD\n"+long+"\n"), "Replaced…")
	expect(t, write("long", "something else\n"), "Replaced…")
}

func TestAMissNamesACharacterThatCannotBeSeen(t *testing.T) {
	v := view(t, map[string]string{"a": "first\nships within 3\u00a0days, or " + decomposed + "morgen\n", "b": "a zero\u200bwidth gap\n"})
	for _, c := range [][3]string{{"a", "within 3 days", "U+00A0"}, {"b", "zerowidth", "U+200B"}} {
		expect(t, draft(v)(files.Edit(v, files.EditArgs{File: named(c[0]), OldString: c[1], NewString: new("x")})), "error: …"+c[2]+"…")
	}
}
