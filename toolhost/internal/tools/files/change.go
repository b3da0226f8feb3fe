package files

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/toolhost/internal/tools/files/edit"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// A miss shows the nearest lines with some context, up to a bound.
const missContext, maxMissLines = 2, 40

// Change is what an edit would do to one file.
type Change struct {
	Path          string
	Before, After workspace.File
	Output        string
}

// Edit replaces text in a file.
func Edit(v workspace.View, args tool.EditArgs) (Change, error) {
	if args.NewString == nil {
		return Change{}, tool.Missing("new_string")
	}
	path, before, err := openExisting(v, args.File)
	if err != nil {
		return Change{}, err
	}
	result, err := edit.Replace(before.Content, args.OldString, *args.NewString, args.ReplaceAll)
	if miss, ok := errors.AsType[*edit.Miss](err); ok {
		return Change{}, fmt.Errorf("%w in %s. %s", err, path, advice(miss, before.Content, args.OldString))
	} else if err != nil {
		return Change{}, fmt.Errorf("%s: %w", path, err)
	}
	output := fmt.Sprintf("Edited %s at line %d.", path, result.Line)
	if result.Matches > 1 {
		output = fmt.Sprintf("Edited %s in %d places, the first at line %d.", path, result.Matches, result.Line)
	}
	if result.Loose {
		output += " old_string matched only apart from whitespace, so the new text was indented in the file's style."
	}
	return change(path, before, result.Content, output)
}

func advice(miss *edit.Miss, content []byte, old string) string {
	text := "Nothing in the file is like it; read the file again."
	if miss.Line > 0 {
		first := max(miss.Line-missContext, 1)
		lines, _ := page(withoutBOM(content), first, min(miss.Count+2*missContext, maxMissLines))
		text = "The nearest lines are:\n" + lines
	}
	if regexp.MustCompile(`^ *\d+\t`).MatchString(old) {
		return "Leave out the number and tab that read_file puts before each line. " + text
	}
	return text
}

// Write creates a file or replaces all of it.
func Write(v workspace.View, args tool.WriteArgs) (Change, error) {
	if args.Content == nil {
		return Change{}, tool.Missing("content")
	}
	if _, base := path.Split(args.Name()); base == "" && args.Name() != "" {
		return Change{}, errors.New("file_path ends in a slash; name a file, and its folders are made with it")
	}
	name, before, err := open(v, args.File)
	if err != nil {
		return Change{}, err
	}
	verb := "Replaced"
	if !before.Exists {
		if err := v.CanCreate(name); err != nil {
			return Change{}, err
		}
		verb = "Created"
	}
	content, err := edit.Rewrite(before.Content, *args.Content)
	if err != nil {
		return Change{}, fmt.Errorf("%s: %w", name, err)
	}
	return change(name, before, content, fmt.Sprintf("%s %s (%s).", verb, name, counted(countLines(content), "line")))
}

// Delete removes a file.
func Delete(v workspace.View, args tool.DeleteArgs) (Change, error) {
	name, before, err := openExisting(v, args.File)
	if err != nil {
		return Change{}, err
	}
	// Whoever deletes a link does not mean the file that it leads to.
	dir, base := path.Split(args.Name())
	if dir, err := v.Resolve(dir); err == nil && path.Join(dir, base) != name {
		return Change{}, fmt.Errorf("%s is a link to %s, and tools cannot delete links", args.Name(), name)
	}
	return Change{Path: name, Before: before, Output: fmt.Sprintf("Deleted %s.", name)}, nil
}

func change(path string, before workspace.File, content []byte, output string) (Change, error) {
	after := workspace.File{Content: content, Mode: before.Mode, Exists: true}
	if !before.Exists {
		after.Mode = workspace.NewFileMode
	} else if bytes.Equal(before.Content, content) {
		return Change{}, fmt.Errorf("this changes nothing: %s already has that text", path)
	}
	if err := checkText("the new content of "+path, content); err != nil {
		return Change{}, err
	}
	return Change{Path: path, Before: before, After: after, Output: output}, nil
}
