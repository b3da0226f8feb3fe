// Package applypatch reads and applies patches in the format that OpenAI's models are trained on.
package applypatch

import (
	"errors"
	"fmt"
	"strings"
)

const (
	begin, end              = "*** Begin Patch", "*** End Patch"
	add, remove, update     = "*** Add File: ", "*** Delete File: ", "*** Update File: "
	moveTo, endOfFile, skip = "*** Move to: ", "*** End of File", "@@"
)

// operation is what a patch does to one file.
type operation struct {
	// verb is add, remove or update.
	verb, path, movedTo string
	hunks               []hunk
}

type hunk struct {
	// anchors are lines that come before it, in order.
	anchors []string
	// lines each begin with a space, a minus or a plus.
	lines []string
	atEnd bool
}

func parse(patch string) (operations []*operation, err error) {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(patch, "\r\n", "\n")), "\n")
	if len(lines) < 2 || strings.TrimSpace(lines[0]) != begin || strings.TrimSpace(lines[len(lines)-1]) != end {
		return nil, fmt.Errorf("a patch starts with the line %q and ends with %q", begin, end)
	}
	for number, line := range lines[1 : len(lines)-1] {
		if next := header(line); next != nil {
			operations = append(operations, next)
		} else if len(operations) == 0 {
			err = fmt.Errorf("expected %q, %q or %q and a path", add, update, remove)
		} else {
			err = operations[len(operations)-1].take(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the patch: %w", number+2, err)
		}
	}
	if len(operations) == 0 {
		return nil, errors.New("the patch names no file")
	}
	return operations, nil
}

func header(line string) *operation {
	for _, verb := range []string{add, remove, update} {
		if path, found := strings.CutPrefix(line, verb); found {
			return &operation{verb: verb, path: strings.TrimSpace(path), hunks: []hunk{{}}}
		}
	}
	return nil
}

func (o *operation) take(line string) error {
	last := &o.hunks[len(o.hunks)-1]
	switch {
	case line == "" && o.verb != update:
	case o.verb == remove:
		return errors.New("a file that is deleted takes no lines")
	case o.verb == add && line[0] != '+':
		return errors.New("each line of a new file starts with +")
	case strings.HasPrefix(line, moveTo):
		o.movedTo = strings.TrimSpace(line[len(moveTo):])
	case strings.TrimSpace(line) == endOfFile:
		last.atEnd = true
	case strings.HasPrefix(line, skip):
		if len(last.lines) > 0 {
			o.hunks = append(o.hunks, hunk{})
			last = &o.hunks[len(o.hunks)-1]
		}
		if anchor := strings.TrimSpace(line[len(skip):]); anchor != "" {
			last.anchors = append(last.anchors, anchor)
		}
	case line == "":
		last.lines = append(last.lines, " ")
	case strings.ContainsRune(" +-", rune(line[0])):
		last.lines = append(last.lines, line)
	default:
		return errors.New("each line of a hunk starts with a space, - or +")
	}
	return nil
}
