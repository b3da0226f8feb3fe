package definitions

import (
	"slices"
	"strings"
	"unicode"
)

// This file reads front matter as people write it when no parser has checked
// it: with a fence missing, or with values that are not YAML.

// maxLinesAbove is how far a title or a licence may push the front matter down.
const maxLinesAbove = 20

// findStart returns the first line of the front matter, or -1, and whether a fence precedes it.
func findStart(lines []string) (start int, fenced bool) {
	first := slices.IndexFunc(lines, hasText)
	switch {
	case first < 0:
		return -1, false
	case isFence(lines[first]):
		// Pasting front matter into a template leaves more than one opening line.
		if key := slices.IndexFunc(lines, func(line string) bool { return hasText(line) && !isFence(line) }); key > 0 && setsKnownKey(lines[key]) {
			for last := key - 1; last > first; last-- {
				if isFence(lines[last]) {
					return last + 1, true
				}
			}
		}
		return first + 1, true
	case setsKnownKey(lines[first]):
		return first, false
	}
	for i := first; i < min(first+maxLinesAbove, len(lines)-1); i++ {
		if strings.HasPrefix(lines[i], "```") {
			break // what follows is an example
		}
		if isFence(lines[i]) && setsKnownKey(lines[i+1]) {
			return i + 1, true
		}
	}
	return -1, false
}

// findLooseEnd returns the number of lines that look like fields.
func findLooseEnd(lines []string) int {
	end := 0
	for i, line := range lines {
		if !hasText(line) || isComment(line) {
			continue
		}
		continues := i == end && (keyOf(line) != "" || isListItem(line))
		if !continues && !setsKnownKey(line) && (indentOf(line) == 0 || end == 0) {
			break
		}
		end = i + 1
	}
	return end
}

// isPrompt reports whether rest, which lies between head and a fence, is prose that belongs to no field.
func isPrompt(head, rest []string) bool {
	first := slices.IndexFunc(rest, func(line string) bool { return hasText(line) && !isComment(line) })
	if first < 0 || keyOf(rest[first]) != "" || isListItem(rest[first]) || slices.ContainsFunc(rest, setsKnownKey) {
		return false
	}
	if _, valid := parseYAML(slices.Concat(head, rest)); valid {
		return false
	}
	// Descriptions run on for paragraphs, most often with examples.
	return first > 0 && !slices.ContainsFunc(rest, func(line string) bool { return strings.Contains(line, "<example>") })
}

// straighten undoes what editors and web pages do to YAML's white space.
func straighten(lines []string) []string {
	straight := make([]string, len(lines))
	for i, line := range lines {
		line = strings.ReplaceAll(line, "\u00a0", " ")
		indent := indentOf(line)
		straight[i] = strings.ReplaceAll(line[:indent], "\t", "  ") + line[indent:]
	}
	return straight
}

// recoverFields reads each key by itself, so that a broken description cannot take the tools with it.
func recoverFields(lines []string) []field {
	var fields []field
	for len(lines) > 0 {
		if keyOf(lines[0]) == "" {
			lines = lines[1:]
			continue
		}
		end := 1
		for end < len(lines) && !startsField(lines[end], lines[0]) {
			end++
		}
		fields = append(fields, salvageField(lines[:end])...)
		lines = lines[end:]
	}
	return fields
}

// startsField reports whether line ends the field that began with opener.
func startsField(line, opener string) bool {
	if keyOf(line) == "" {
		return false
	}
	if indentOf(line) <= indentOf(opener) {
		return true
	}
	// A key with a value on its own line has no children, so this one is indented by mistake.
	value := valueOf(opener)
	return value != "" && !strings.ContainsAny(value[:1], "|>#{") && setsKnownKey(line)
}

func salvageField(lines []string) []field {
	key := keyOf(lines[0])
	if meantKey(key) == keyTools {
		lines = withoutStrayLines(lines)
	}
	value := append([]string{valueOf(lines[0])}, lines[1:]...)
	if fields, ok := parseYAML(append([]string{key + ": " + value[0]}, value[1:]...)); ok {
		return fields
	}
	if meantKey(key) != keyDescription {
		for i, line := range value {
			value[i], _, _ = strings.Cut(line, "#")
		}
	}
	text := strings.TrimSpace(strings.Join(value, "\n"))
	return []field{{key, scalar(unquote(strings.TrimLeft(text, "|>")))}}
}

// withoutStrayLines ends a list of tools where it plainly ends, so that no word after it becomes a grant.
func withoutStrayLines(lines []string) []string {
	for i, line := range lines {
		if i > 0 && hasText(line) && !isComment(line) && !isListItem(line) && indentOf(line) <= indentOf(lines[0]) {
			return lines[:i]
		}
		if code, _, _ := strings.Cut(line, "#"); strings.HasSuffix(strings.TrimSpace(code), "]") {
			return lines[:i+1]
		}
	}
	return lines
}

// lostRestriction reports whether a line that seems to restrict tools became no
// field: it lacks its colon, or an indent or an open quote made it part of some text.
func lostRestriction(lines []string, fields []field) bool {
	found := map[string]bool{}
	for _, f := range fields {
		found[meantKey(f.key)] = true
	}
	inText := false
	for _, line := range lines {
		if !hasText(line) || isComment(line) {
			continue
		}
		if indentOf(line) > 0 {
			if inText && looksLikeRestriction(line) && !found[canonicalKey(keyOf(line))] {
				return true
			}
			continue
		}
		word, _, _ := strings.Cut(strings.TrimLeft(line, "-* "), " ")
		if key := canonicalKey(word); restricts(key) && !found[key] && (!isListItem(line) || strings.HasSuffix(word, ":")) {
			return true
		}
		inText = setsKnownKey(line) && !restricts(meantKey(keyOf(line)))
	}
	return false
}

func unquote(text string) string {
	if n := len(text); n > 1 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}

// separators are what people type between a key and its value.
const separators = ":=："

// keyOf returns the key that a line sets, or "".
func keyOf(line string) string {
	end := strings.IndexAny(line, separators)
	if end < 0 {
		return ""
	}
	key := strings.TrimFunc(line[:end], func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Quotation_Mark) })
	notInKey := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_- ", r)
	}
	if strings.HasPrefix(key, "-") || strings.ContainsFunc(key, notInKey) || strings.Contains(key, " ") && meantKey(key) == "" {
		return ""
	}
	return key
}

// valueOf returns what follows the key of a line that has one.
func valueOf(line string) string {
	return strings.TrimSpace(strings.TrimLeft(line[strings.IndexAny(line, separators):], separators))
}

func setsKnownKey(line string) bool { return meantKey(keyOf(line)) != "" }

// looksLikeRestriction passes over "Tools:" with a capital, which is a heading in many prompts.
func looksLikeRestriction(line string) bool {
	key := keyOf(line)
	return restricts(canonicalKey(key)) && unicode.IsLower(rune(key[0]))
}

func isFence(line string) bool {
	line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
	return len(line) >= 3 && strings.Trim(line, "-–—") == "" // a word processor makes one long dash of ---
}

func hasText(line string) bool    { return strings.TrimSpace(line) != "" }
func isComment(line string) bool  { return strings.HasPrefix(strings.TrimSpace(line), "#") }
func isListItem(line string) bool { return strings.HasPrefix(line, "- ") }
func indentOf(line string) int    { return len(line) - len(strings.TrimLeft(line, " \t")) }
