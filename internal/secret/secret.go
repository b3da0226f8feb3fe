// Package secret replaces secrets in text with masks, before the text reaches a model or the log.
//
// It knows two kinds: tokens in a known format, and the exact values that a workspace's settings files hold.
// A secret always gets the same mask, so an edit that repeats the mask can be given the value back.
package secret

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Masker masks known token formats and a set of exact values. A nil Masker knows only the formats.
// It is safe for concurrent use.
type Masker struct {
	values []Value
	index  *literalIndex
	wary   bool
}

// NewMasker returns a Masker that also knows these values.
func NewMasker(values []Value) *Masker {
	if len(values) == 0 {
		return nil
	}
	// Sorted, so that a value with two names always gets the same mask.
	values = slices.SortedFunc(slices.Values(values), func(a, b Value) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Text, b.Text))
	})
	m := &Masker{values: slices.Compact(values)}
	texts := make([]string, len(m.values))
	for i, value := range m.values {
		texts[i] = value.Text
	}
	m.index = newLiteralIndex(texts)
	return m
}

// With returns a Masker that knows more values.
func (m *Masker) With(more []Value) *Masker {
	if len(more) == 0 {
		return m
	} else if m == nil {
		return NewMasker(more)
	}
	return NewMasker(slices.Concat(m.values, more))
}

// Wary returns a Masker that also masks every line in the form of a secret setting, such as DB_PASSWORD=….
// It is for a workspace whose values are not all known yet.
func (m *Masker) Wary() *Masker {
	wary := &Masker{wary: true}
	if m != nil {
		wary.values, wary.index = m.values, m.index
	}
	return wary
}

// Mask masks the known token formats.
func Mask(text string) string { return (*Masker)(nil).Mask(text) }

// Mask returns the text with a mask in the place of each secret. Masks that it already has stay as they are.
func (m *Masker) Mask(text string) string {
	found := m.find(text)
	if len(found) == 0 {
		return text
	}
	var masked strings.Builder
	end := 0
	for _, secret := range found {
		masked.WriteString(text[end:secret.start])
		masked.WriteString(secret.mask(text))
		end = secret.end
	}
	masked.WriteString(text[end:])
	return masked.String()
}

// Restore puts back into edited the values of the masks that original is shown with. Any other mask stays.
func (m *Masker) Restore(edited, original string) string {
	if !HasMask(edited) {
		return edited
	}
	values := map[string][]string{}
	for _, secret := range m.find(original) {
		mask := secret.mask(original)
		values[mask] = append(values[mask], original[secret.start:secret.end])
	}
	counts, seen := countMasks(edited), map[string]int{}
	return maskPattern().ReplaceAllStringFunc(edited, func(mask string) string {
		candidates, position := values[mask], seen[mask]
		seen[mask]++
		switch {
		case len(candidates) == 0:
			return mask
		case !slices.ContainsFunc(candidates, func(other string) bool { return other != candidates[0] }):
			return candidates[0]
		case counts[mask] == len(candidates): // short values of one name share a mask, and only their order tells them apart
			return candidates[position]
		}
		return mask
	})
}

// AddsSecret reports whether after has a secret that before does not.
func (m *Masker) AddsSecret(before, after string) bool {
	found := m.find(after)
	if len(found) == 0 {
		return false
	}
	known := map[string]bool{}
	for _, secret := range m.find(before) {
		known[before[secret.start:secret.end]] = true
	}
	return slices.ContainsFunc(found, func(secret match) bool { return !known[after[secret.start:secret.end]] })
}

// AddsMask reports whether after has a mask that before does not. Written to a file, it would stand where a value belongs.
func AddsMask(before, after string) bool {
	if !HasMask(after) {
		return false
	}
	earlier := countMasks(before)
	for mask, count := range countMasks(after) {
		if count > earlier[mask] {
			return true
		}
	}
	return false
}

// HasMask reports whether a text has a mask in it.
func HasMask(text string) bool {
	return strings.Contains(text, maskPrefix) && maskPattern().MatchString(text)
}

const (
	maskPrefix = "[secret:"
	// minDigestBytes is the length from which a mask has a digest of its secret. A shorter one could be guessed from that.
	minDigestBytes = 20
)

var maskPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[secret:[\w.-]+(:[0-9a-f]{6})?\]`) })

func countMasks(text string) map[string]int {
	counts := map[string]int{}
	for _, mask := range maskPattern().FindAllString(text, -1) {
		counts[mask]++
	}
	return counts
}

// match is one secret in a text. Its label is the name of its format, or of its setting.
type match struct {
	start, end int
	label      string
}

func (s match) mask(text string) string {
	if s.end-s.start < minDigestBytes {
		return maskPrefix + s.label + "]"
	}
	digest := sha256.Sum256([]byte(text[s.start:s.end]))
	return fmt.Sprintf("%s%s:%x]", maskPrefix, s.label, digest[:3])
}

// find returns the secrets of a text in order, with no overlap.
func (m *Masker) find(text string) []match {
	// Formats go first, so that a token has the same mask whether or not its value is known.
	found := findTokens(text)
	if m != nil && m.wary {
		m = m.With(Values(strings.Join(settingLine().FindAllString(text, -1), "\n")))
	}
	if m != nil && m.index != nil {
		m.index.each(text, func(at, number int) {
			if value := m.values[number]; value.isAt(text, at) {
				found = append(found, match{at, at + len(value.Text), value.Name})
			}
		})
	}
	if len(found) == 0 {
		return nil
	}
	slices.SortStableFunc(found, func(a, b match) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	masks := maskPattern().FindAllStringIndex(text, -1)
	var merged []match
	for _, next := range found {
		for len(masks) > 0 && masks[0][1] <= next.start {
			masks = masks[1:]
		}
		last := len(merged) - 1
		switch {
		case len(masks) > 0 && masks[0][0] <= next.start && next.end <= masks[0][1]:
		case last >= 0 && next.start < merged[last].end:
			merged[last].end = max(merged[last].end, next.end)
		default:
			merged = append(merged, next)
		}
	}
	return merged
}
