package patch

import (
	"fmt"
	"strings"
)

// hunks groups the edits whose lines of context would touch.
func hunks(edits []Edit) (groups [][]Edit) {
	for len(edits) > 0 {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		groups, edits = append(groups, edits[:n]), edits[n:]
	}
	return groups
}

// TakeHunks returns before with only some hunks of its diff to after. They are counted from 1.
func TakeHunks(before, after []byte, taken []int32) ([]byte, error) {
	all := hunks(Edits(before, after))
	wanted := make([]bool, len(all))
	for _, number := range taken {
		if number < 1 || int(number) > len(all) {
			return nil, fmt.Errorf("there is no hunk %d: the diff has %d, counted from 1", number, len(all))
		}
		wanted[number-1] = true
	}
	old, proposed := lines(before), lines(after)
	var result []string
	at := 0
	for i, hunk := range all {
		for _, edit := range hunk {
			if wanted[i] {
				result, at = append(append(result, old[at:edit.Start]...), proposed[edit.NewStart:edit.NewEnd]...), edit.End
			}
		}
	}
	return []byte(strings.Join(append(result, old[at:]...), "")), nil
}
