// Package edit changes the text that a model names and keeps every other byte of a file.
package edit

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

const maxPlacesNamed = 10

// Result is a file after an edit.
type Result struct {
	Content []byte
	// Line is where the first match began, from 1.
	Line    int
	Matches int
	// Loose is set where the match was not exact but unique apart from whitespace.
	Loose bool
}

// Replace puts replacement in the place of old, which must match exactly one
// place unless all is set. Errors are worded for the model; a miss is a *Miss.
func Replace(content []byte, old, replacement string, all bool) (Result, error) {
	doc := parse(content)
	old, replacement = doc.normalize(old), doc.normalize(replacement)
	if old == "" {
		return Result{}, errors.New("old_string is empty; to create or fill a file, use write_file")
	}
	places := find(doc.text, old, all)
	loose := len(places) == 0
	if loose {
		match, err := matchLoosely(doc.text, old, replacement)
		if err != nil {
			return Result{}, err
		}
		places, old, replacement = []int{match.at}, match.old, match.replacement
	}
	if len(places) > 1 && !all {
		return Result{}, ambiguous(doc.text, places, "", "add surrounding lines to single one out, or set replace_all")
	}
	if len(doc.text)+len(places)*(len(replacement)-len(old)) > workspace.MaxFileBytes {
		return Result{}, fmt.Errorf("the result would be larger than %d MiB, the most that tools handle", workspace.MaxFileBytes>>20)
	}
	edited, err := doc.splice(places, old, replacement)
	return Result{Content: edited, Line: 1 + strings.Count(doc.text[:places[0]], "\n"), Matches: len(places), Loose: loose}, err
}

// Rewrite returns text as the whole of a file, with the BOM and the line ends of its earlier content.
func Rewrite(content []byte, text string) ([]byte, error) {
	doc := parse(content)
	if !bytes.Contains(content, []byte("\n")) && doc.text == doc.raw { // no style to keep
		return []byte(doc.bom + strings.TrimPrefix(text, doc.bom)), nil
	}
	return doc.splice([]int{0}, doc.text, doc.normalize(text))
}

// find returns where old starts. Unless all are wanted, places may overlap, and only enough to name are found.
func find(text, old string, all bool) []int {
	var places []int
	for from := 0; all || len(places) <= maxPlacesNamed; {
		at := strings.Index(text[from:], old)
		if at < 0 {
			break
		}
		places = append(places, from+at)
		from += at + 1
		if all {
			from += len(old) - 1
		}
	}
	return places
}

func ambiguous(text string, places []int, how, advice string) error {
	var lines []string
	for _, at := range places[:min(len(places), maxPlacesNamed)] {
		lines = append(lines, strconv.Itoa(1+strings.Count(text[:at], "\n")))
	}
	if len(places) > maxPlacesNamed {
		lines = append(lines, "and more")
	}
	return fmt.Errorf("old_string matches more than one place%s (lines %s); %s", how, strings.Join(lines, ", "), advice)
}
