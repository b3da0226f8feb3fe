package edit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/errand/errand/toolhost/internal/tools/files/edit"
)

func TestReplace(t *testing.T) {
	for _, c := range []struct {
		name, before, old, new, want string
		all, loose                   bool
	}{
		{name: "CRLF", before: "x\r\ny\r\nz\r\n", old: "x\ny", new: "X\nW\ny", want: "X\r\nW\r\ny\r\nz\r\n"},
		{name: "CRLF given for LF", before: "x\ny\n", old: "x\r\ny", new: "a\r\nb", want: "a\nb\n"},
		{name: "CRLF, last line", before: "x\r\ny", old: "y", new: "y\nz", want: "x\r\ny\r\nz"},
		{name: "CRLF, from a line end", before: "x\r\ny\r\n", old: "\ny", new: "", want: "x\r\n"},
		{name: "mixed", before: "a\r\nb\nc\r\nd\n", old: "a\nb\nc\nd", new: "A\nb\nnew\nc\nD", want: "A\r\nb\nnew\nc\r\nD\n"},
		{name: "mixed, all", before: "x\r\nx\n", old: "x", new: "y\nz", all: true, want: "y\r\nz\r\ny\nz\n"},
		{name: "BOM", before: "\ufeffa\n", old: "\ufeffa", new: "\ufeffb", want: "\ufeffb\n"},
		{name: "Latin-1 nearby", before: "\xe9 n=1 \xe8\n", old: "n=1", new: "n=2", want: "\xe9 n=2 \xe8\n"},
		{name: "Latin-1 within", before: "caf\xe9 1 \xe8\n", old: "caf\ufffd 1 \ufffd", new: "caf\ufffd 2 \ufffd", want: "caf\xe9 2 \xe8\n"},
		{name: "all, no overlap", before: "aaa", old: "aa", new: "b", all: true, want: "ba"},
		{name: "exact wins", before: "\tx y\n x  y\n", old: "x  y", new: "z", want: "\tx y\n z\n"},
		{name: "spaces for tabs", before: "f {\n\tx\n\ty\n}\n", old: "    x\n    y", new: "    if a {\n        x\n    }\n    y",
			want: "f {\n\tif a {\n\t\tx\n\t}\n\ty\n}\n", loose: true},
		{name: "tabs for spaces", before: "a:\n  b:\n    c\n", old: "\tb:\n\t\tc\n", new: "\tb:\n\t\tc:\n\t\t\td\n",
			want: "a:\n  b:\n    c:\n      d\n", loose: true},
		{name: "dedented", before: "def f():\n    if a:\n        b\n", old: "if a:\n    b", new: "if a:\n    c\nelse:\n    d",
			want: "def f():\n    if a:\n        c\n    else:\n        d\n", loose: true},
		{name: "outdent", before: "\t\tx\n", old: "        x", new: "        x\n    }", want: "\t\tx\n\t}\n", loose: true},
		{name: "first line bare", before: "\t\ta\n\t\tb\n", old: "a\n        b", new: "A\n        B", want: "\t\tA\n\t\tB\n", loose: true},
		{name: "kept lines keep their blanks", before: "a   = 1 \r\nb = 2", old: "a = 1\nb = 2\n", new: "a = 1\nb = 3\n",
			want: "a   = 1 \r\nb = 3", loose: true},
		{name: "loose deletion", before: "a\n\tb\nc\n", old: "  b\n", new: "", want: "a\nc\n", loose: true},
		{name: "alignment", before: "\t/*\n\t */\n", old: "    /*\n     */", new: "    /*\n     * x\n     */", want: "\t/*\n\t * x\n\t */\n", loose: true},
	} {
		got, err := edit.Replace([]byte(c.before), c.old, c.new, c.all)
		if err != nil || string(got.Content) != c.want || got.Loose != c.loose {
			t.Errorf("%s: got %q, loose %v, %v; want %q", c.name, got.Content, got.Loose, err, c.want)
		}
	}
}

func TestReplaceRefuses(t *testing.T) {
	for _, c := range []struct{ before, old, new, want string }{
		{"x\ny\nx\n", "x", "z", "lines 1, 3"},
		{"aaa", "aa", "b", "more than one"},
		{strings.Repeat("x\n", 50), "x", "z", "10, and more"},
		{"\tx\ny\n\t\tx\n", "  x", "z", "apart from whitespace (lines 1, 3)"},
		{"max = 1\n", "  x = 1", "z", "not found"},
		{"a b\n", "ab", "z", "not found"},
		{"f {\n\treal()\n}\n", "f {\n\treel()\n}", "z", "not found"},
		{"a\n\nb\n", " \n ", "z", "not found"},
		{"a\n", "", "z", "empty"},
		{"\xe9\xe8\n", "\ufffd\ufffd", "\ufffd", "not UTF-8"},
	} {
		if _, err := edit.Replace([]byte(c.before), c.old, c.new, false); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q: got %v, want %q", c.old, c.before, err, c.want)
		}
	}
	if _, err := edit.Replace([]byte(strings.Repeat("x", 1<<16)), "x", strings.Repeat("y", 1<<20), true); err == nil {
		t.Error("a result of 64 GiB was not refused")
	}
}

func TestAMissFindsTheNearestLines(t *testing.T) {
	content := strings.Repeat("func other() error {\n\treturn nil\n}\n", 100) + "func total(items []Item) int {\n\treturn sum(items)\n}\n"
	for old, want := range map[string]int{"func total(items []Item) int {\n  return add(items)": 301, "return sum(item)": 302, "qqqq zzzz": 0} {
		_, err := edit.Replace([]byte(content), old, "", false)
		if miss, ok := errors.AsType[*edit.Miss](err); !ok || miss.Line != want {
			t.Errorf("%q: got %+v, want line %d", old, miss, want)
		}
	}
}

func TestRewrite(t *testing.T) {
	for _, c := range []struct{ before, text, want string }{
		{"\ufeffé\r\n", "a\nb\n", "\ufeffa\r\nb\r\n"},
		{"\ufeffé", "\ufeffa", "\ufeffa"},
		{"a\n", "a\r\nb\r\n", "a\nb\n"},
		{"", "a\r\n", "a\r\n"},
		{"a\r\ncaf\xe9\nc\r\n", "A\ncaf\ufffd\nc\nd\n", "A\r\ncaf\xe9\nc\r\nd\r\n"},
	} {
		if got, err := edit.Rewrite([]byte(c.before), c.text); err != nil || string(got) != c.want {
			t.Errorf("%q over %q: got %q, %v", c.text, c.before, got, err)
		}
	}
}

// A model copies some lines as it was shown them, perhaps with other blanks, and changes one word.
func TestAnEditChangesOnlyTheBytesThatItNames(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 3000 {
		lines := make([]string, 1+random.IntN(8))
		for i := range lines {
			lines[i] = fmt.Sprintf("%s<%d>%s%s", pick("", "\t", "\t\t"), i, pick("", " é", " \xe9\xff", " \ufffd", " a\rb"), pick("\n", "\r\n"))
		}
		before := pick("", "\ufeff") + strings.Join(lines, "") + pick("", "end")
		from := random.IntN(len(lines))
		copied := lines[from : from+1+random.IntN(len(lines)-from)]
		old := strings.NewReplacer("\r\n", "\n", "\t", pick("\t", "  ", "    ")).Replace(string([]rune(strings.Join(copied, ""))))
		old = strings.TrimSuffix(old, pick("", "\n"))
		word := fmt.Sprintf("<%d>", from+random.IntN(len(copied)))
		got, err := edit.Replace([]byte(before), old, strings.Replace(old, word, "new", 1), false)
		if want := strings.Replace(before, word, "new", 1); err != nil || string(got.Content) != want {
			t.Fatalf("%q in %q: got %q, %v", old, before, got.Content, err)
		}
	}
}

func FuzzReplace(f *testing.F) {
	f.Add([]byte("\ufeff\ta\xe9\r\n  b\r\r\n"), " a\ufffd\nb\n", "c\n\td", false)
	f.Add([]byte("\xe9"), "\xbd", "0", false)
	f.Fuzz(func(t *testing.T, content []byte, old, replacement string, all bool) {
		got, err := edit.Replace(content, old, replacement, all)
		if err == nil && strings.HasPrefix(string(content), "\ufeff") && !strings.HasPrefix(string(got.Content), "\ufeff") {
			t.Error("the BOM was lost")
		}
		if same, err := edit.Replace(content, old, old, all); err == nil && string(same.Content) != string(content) {
			t.Errorf("replacing text by itself gave %q", same.Content)
		}
	})
}

func BenchmarkReplaceIn16MiB(b *testing.B) {
	content := []byte(strings.Repeat("\tone of many similar lines\r\n", 590_000) + "\tthe last line\r\n")
	for name, old := range map[string]string{"exact": "the last", "loose": "  the last line", "miss": strings.Repeat("one of many similar lines\n", 200) + "x"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := edit.Replace(content, old, "new", false); (err != nil) != (name == "miss") {
					b.Fatal(err)
				}
			}
		})
	}
}
