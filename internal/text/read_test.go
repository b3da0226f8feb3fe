package text

import (
	"errors"
	"strings"
	"testing"
	"testing/iotest"
)

func TestRead(t *testing.T) {
	for name, c := range map[string]struct{ raw, want string }{
		"empty":                {"", ""},
		"plain":                {"é\n", "é\n"},
		"UTF-8 mark":           {"\xef\xbb\xbfé\r\nb", "é\nb"},
		"UTF-16 little-endian": {"\xff\xfe\xe9\x00\r\x00\n\x00", "é\n"},
		"UTF-16 big-endian":    {"\xfe\xff\x00\xe9\x00\n", "é\n"},
		"half a UTF-16 unit":   {"\xff\xfea\x00b", "a\uFFFD"},
		"lone CR":              {"a\rb", "a\nb"},
		"bad byte":             {"caf\xe9", "caf\uFFFD"},
		"bad byte after mark":  {"\xef\xbb\xbfcaf\xe9", "caf\uFFFD"},
	} {
		if got, err := Read(strings.NewReader(c.raw), 100); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestReadStatesItsLimit(t *testing.T) {
	for limit, want := range map[int]string{10: "10 bytes", 2 << 10: "2 KiB", 1 << 20: "1 MiB"} {
		if _, err := Read(strings.NewReader(strings.Repeat("a", limit)), int64(limit)); err != nil {
			t.Errorf("exactly %s: %v", want, err)
		}
		if _, err := Read(strings.NewReader(strings.Repeat("a", limit+1)), int64(limit)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("over %s: got %v", want, err)
		}
	}
}

func TestReadPassesOnAFailure(t *testing.T) {
	broken := errors.New("broken")
	if _, err := Read(iotest.ErrReader(broken), 10); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
