package edit

import "strings"

// minLikeness is the least share of trigrams that makes lines worth showing.
const minLikeness = 0.25

// Miss is the error for an old_string that is not in the file.
type Miss struct {
	// Line and Count name the lines most like it. Line counts from 1, and is 0 if none is.
	Line, Count int
}

func (*Miss) Error() string { return "old_string was not found" }

// nearest slides a window as tall as old over the text, in one pass, and keeps
// the one that shares the most trigrams with it. Both strings are squeezed.
func nearest(text, old string) *Miss {
	var wanted [1 << 16]bool
	height, size := 0, 0
	for line := range strings.Lines(old[1:]) {
		for i := range len(line) - 2 {
			wanted[trigram(line[i:])] = true
			size++
		}
		height++
	}
	type tally struct{ shared, all int }
	window, sum := make([]tally, height), tally{}
	miss, best, number := &Miss{Count: height}, minLikeness, 0
	for line := range strings.Lines(text[1:]) {
		var own tally
		for i := range len(line) - 2 {
			own.all++
			if wanted[trigram(line[i:])] {
				own.shared++
			}
		}
		leaving := &window[number%height]
		sum, *leaving = tally{sum.shared + own.shared - leaving.shared, sum.all + own.all - leaving.all}, own
		number++
		if likeness := 2 * float64(min(sum.shared, size)) / float64(sum.all+size+1); likeness > best {
			best, miss.Line = likeness, max(number-height+1, 1)
		}
	}
	return miss
}

func trigram(s string) uint16 {
	const spread = 2654435761 // Knuth's multiplicative hash
	return uint16((uint32(s[0])<<16 | uint32(s[1])<<8 | uint32(s[2])) * spread >> 16)
}
