package text

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestLinesAgreesWithRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\n", "\r", "\r\n", " ", "\t", "a", "é", "\xff", "\x00"}
	for range 2000 {
		var file strings.Builder
		file.WriteString([]string{"", "\ufeff", "\xff\xfe"}[random.IntN(3)])
		for range random.IntN(20) {
			file.WriteString(pieces[random.IntN(len(pieces))])
		}
		whole, err := Read(strings.NewReader(file.String()), 100)
		if err != nil {
			t.Fatal(err)
		}
		var want []string
		for index, line := range strings.Split(whole, "\n") {
			line = strings.TrimSpace(line)
			if line != "" {
				want = append(want, fmt.Sprint(index+1, line))
			}
		}
		for _, reader := range []io.Reader{strings.NewReader(file.String()), iotest.OneByteReader(strings.NewReader(file.String()))} {
			var got []string
			_, err := Lines(reader, 100, 100, func(number int, line string) error {
				got = append(got, fmt.Sprint(number, line))
				return nil
			})
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q: got %q (%v), want %q", file.String(), got, err, want)
			}
		}
	}
}

type endless byte

func (e endless) Read(into []byte) (int, error) {
	for index := range into {
		into[index] = byte(e)
	}
	return len(into), nil
}

func TestLinesRefusesAnEndlessFileAndAnEndlessLine(t *testing.T) {
	for fill, want := range map[endless]string{'\n': "0 larger than the limit of 1 MiB", 'x': "3 longer than the limit of 1 KiB"} {
		number, err := Lines(io.MultiReader(strings.NewReader("a\n\n"), fill), 1<<20, 1<<10, func(int, string) error { return nil })
		if got := fmt.Sprint(number, " ", err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
