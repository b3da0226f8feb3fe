package patch

import (
	"bytes"
	"strings"
	"testing"
)

func FuzzChosenHunksAreThoseOfTheDiff(f *testing.F) {
	middle := strings.Repeat("same\n", 7)
	f.Add([]byte("a\n"+middle+"b\n"), []byte("A\n"+middle+"B"), uint8(1))
	f.Add([]byte("a\r\n"+middle+"b"), []byte(middle+"b\nc\n"), uint8(2))
	f.Add([]byte(""), []byte("new\n"), uint8(0))
	f.Fuzz(func(t *testing.T, before, after []byte, choice uint8) {
		diff := Unified("f", "f", File{Content: before, Exists: true}, File{Content: after, Exists: true})
		if bytes.Contains(diff, []byte("\nGIT binary patch")) {
			t.Skip("it has no hunks")
		}
		var all, chosen []int32
		size := len(before)
		for i, hunk := range strings.Split(string(diff), "\n@@ ")[1:] {
			all = append(all, int32(i+1))
			if choice>>(i%8)&1 == 1 {
				chosen, size = append(chosen, int32(i+1)), size+growth(hunk)
			}
		}
		if whole, err := TakeHunks(before, after, all); err != nil || !bytes.Equal(whole, after) {
			t.Errorf("all hunks give %q, %v", whole, err)
		}
		if part, err := TakeHunks(before, after, chosen); err != nil || len(part) != size {
			t.Errorf("hunks %v of\n%s\ngive %q, %v", chosen, diff, part, err)
		}
		if _, err := TakeHunks(before, after, []int32{int32(len(all) + 1)}); err == nil {
			t.Error("a hunk that the diff does not show was taken")
		}
	})
}

// growth is how many bytes a printed hunk adds to its file.
func growth(hunk string) (size int) {
	sign := 0
	for _, line := range strings.Split(strings.TrimSuffix(hunk, "\n"), "\n")[1:] {
		if line[0] == '\\' { // the line before has no line end
			size -= sign
			continue
		}
		sign = map[byte]int{'+': 1, '-': -1}[line[0]]
		size += sign * len(line) // the sign takes the place of the line end
	}
	return size
}
