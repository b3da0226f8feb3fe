package applypatch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Change is what a patch does to one path.
type Change struct {
	Path          string
	Before, After workspace.File
}

// Open returns a file's own path, and the file, which need not exist.
type Open func(name string) (path string, file workspace.File, err error)

// Plan returns all of a patch's changes and a summary, or an error and none. It writes nothing.
func Plan(patch string, open Open, secrets *secret.Masker) (changes []*Change, summary string, err error) {
	operations, err := parse(patch)
	if err != nil {
		return nil, "", err
	}
	byPath := map[string]*Change{}
	current := func(name string) (*Change, error) {
		path, file, err := open(name)
		if err == nil && byPath[path] == nil {
			byPath[path] = &Change{path, file, file}
			changes = append(changes, byPath[path])
		}
		return byPath[path], err
	}
	for _, each := range operations {
		if err := each.apply(current, secrets); err != nil {
			return nil, "", fmt.Errorf("nothing was changed. %s: %w", each.path, err)
		}
	}
	changes = slices.DeleteFunc(changes, func(c *Change) bool {
		return c.Before.Exists == c.After.Exists && slices.Equal(c.Before.Content, c.After.Content)
	})
	if len(changes) == 0 {
		return nil, "", errors.New("this patch changes nothing")
	}
	summary = "Updated these files:"
	for _, c := range changes {
		mark := "M"
		if !c.Before.Exists {
			mark = "A"
		} else if !c.After.Exists {
			mark = "D"
		}
		summary += "\n" + mark + " " + c.Path
	}
	return changes, summary, nil
}

func (o *operation) apply(current func(name string) (*Change, error), secrets *secret.Masker) error {
	change, err := current(o.path)
	switch {
	case err != nil:
		return err
	case o.verb == add && change.After.Exists:
		return errors.New("it exists already: update it instead")
	case o.verb == add:
		change.After = workspace.File{Mode: workspace.NewFileMode, Exists: true}
	case !change.After.Exists:
		return errors.New("it does not exist")
	case o.verb == remove:
		change.After = workspace.File{}
		return nil
	}
	content, err := applyHunks(string(change.After.Content), o.hunks, secrets)
	change.After.Content = []byte(content)
	if err != nil || o.movedTo == "" {
		return err
	}
	target, err := current(o.movedTo)
	if err != nil || target == change {
		return err
	} else if target.After.Exists {
		return fmt.Errorf("it cannot move to %s, which exists", o.movedTo)
	}
	target.After, change.After = change.After, workspace.File{}
	return nil
}

// applyHunks keeps the bytes of every line that it does not change, and gives new lines the file's own line end.
func applyHunks(content string, hunks []hunk, secrets *secret.Masker) (string, error) {
	body := strings.TrimPrefix(content, "\ufeff")
	var result strings.Builder
	result.WriteString(content[:len(content)-len(body)])
	lineEnd := "\n"
	if 2*strings.Count(body, "\r\n") > strings.Count(body, "\n") {
		lineEnd = "\r\n"
	}
	unended := body != "" && !strings.HasSuffix(body, "\n")
	if unended {
		body += lineEnd
	}
	rest := slices.Collect(strings.Lines(body))
	for _, h := range hunks {
		h.lines = slices.Clone(h.lines)
		for i, line := range h.lines {
			if secret.HasMask(line) {
				h.lines[i] = line[:1] + secrets.Restore(line[1:], content)
			}
		}
		at, err := h.locate(rest)
		if err != nil {
			return "", err
		}
		result.WriteString(strings.Join(rest[:at], ""))
		rest = rest[at:]
		for _, line := range h.lines {
			if line[0] == '+' {
				result.WriteString(line[1:] + lineEnd)
				continue
			}
			if line[0] == ' ' {
				result.WriteString(rest[0])
			}
			rest = rest[1:]
		}
	}
	result.WriteString(strings.Join(rest, ""))
	if unended {
		return strings.TrimSuffix(result.String(), lineEnd), nil
	}
	return result.String(), nil
}

// locate returns where a hunk starts. It may drop a blank last line of the hunk, which models put between hunks.
func (h *hunk) locate(lines []string) (int, error) {
	from := 0
	for _, anchor := range h.anchors {
		at := slices.IndexFunc(lines[from:], func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), anchor) })
		if at < 0 {
			return 0, fmt.Errorf("no line starts with %.200q, after the earlier hunks. Read the file again", anchor)
		}
		from += at + 1
	}
	for len(h.lines) > 1 && h.lines[len(h.lines)-1] == " " {
		h.lines = h.lines[:len(h.lines)-1]
	}
	old := slices.DeleteFunc(slices.Clone(h.lines), func(line string) bool { return line[0] == '+' })
	switch {
	case len(old) == 0 && (from == 0 || h.atEnd):
		return len(lines), nil
	case len(old) == 0:
		return from, nil
	case h.atEnd:
		from = max(from, len(lines)-len(old))
	case from > 0:
		from-- // the hunk may repeat its anchor
	}
	exactly := func(line string) string { return strings.TrimRight(line, "\r\n") }
	for _, form := range []func(string) string{exactly, strings.TrimSpace} {
		for at := from; at+len(old) <= len(lines); at++ {
			if slices.EqualFunc(old, lines[at:at+len(old)], func(wanted, line string) bool { return form(wanted[1:]) == form(line) }) {
				return at, nil
			}
		}
	}
	for _, wanted := range old {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == strings.TrimSpace(wanted[1:]) }) {
			return 0, fmt.Errorf("the line %.200q was not found. Copy lines exactly from the file, and give its hunks in order", secret.Mask(wanted[1:]))
		}
	}
	return 0, fmt.Errorf("the lines of the hunk that starts with %.200q were not found together and in that order. Read the file again", secret.Mask(old[0][1:]))
}
