package patch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestTakenHunksAndThenTheRestMakeTheWholeChange(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var before, after []byte
		for i := range random.IntN(80) {
			line := fmt.Sprint(i, []string{"\n", "\r\n"}[random.IntN(2)])
			if random.IntN(20) > 0 {
				before = append(before, line...)
			}
			if random.IntN(20) > 0 {
				after = append(after, line...)
			}
		}
		after = after[:len(after)-min(len(after), random.IntN(2))]
		count := func(from, to []byte) int {
			return bytes.Count(Unified("f", "f", File{Content: from, Exists: true}, File{Content: to, Exists: true}), []byte("\n@@ "))
		}
		var taken []int32
		for number := range count(before, after) {
			if random.IntN(2) == 0 {
				taken = append(taken, int32(number+1))
			}
		}
		partial, err := TakeHunks(before, after, taken)
		if err != nil || count(before, partial) != len(taken) || count(partial, after) != count(before, after)-len(taken) {
			t.Fatalf("hunks %v of %q to %q give %q, %v", taken, before, after, partial, err)
		}
	}
}
