package text

import "strings"

// Nearest returns the choice that word is most likely a slip for, or "" if none
// is close. Letter case is ignored, and of equally close choices the first wins.
func Nearest(word string, choices []string) string {
	nearest, least := "", 3
	for _, choice := range choices {
		slips := 1
		if len(choice) > 6 {
			slips = 2
		}
		if max(len(word)-len(choice), len(choice)-len(word)) > slips {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); d <= slips && d < least {
			nearest, least = choice, d
		}
	}
	return nearest
}

// distance counts the insertions, deletions, changes and swaps of neighbours between a and b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
