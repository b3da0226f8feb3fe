package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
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

// drafting adapts an edit of one file. Unless the edit names the text that it replaces, the run must have read the file.
func drafting[Args any](namesOldText bool, edit func(workspace.View, Args) (Change, error)) func(context.Context, *tools.Call, Args) (*pb.ToolResult, error) {
	return func(ctx context.Context, call *tools.Call, args Args) (*pb.ToolResult, error) {
		change, err := edit(call.View, args)
		if err == nil {
			err = tools.InScope(call.Grant, change.Path)
		}
		if err != nil {
			return nil, err
		}
		known := call.HasRead(change.Path, change.Before)
		if !known && !namesOldText && change.Before.Mode != fs.ModeSymlink && checkText("", change.Before.Content) == nil {
			return nil, fmt.Errorf("you have not read %s as it is now: read it first, so that nothing in it is lost", change.Path)
		}
		result, err := call.Propose(ctx, change.Output, tools.Change{Path: change.Path, Before: change.Before, After: change.After, Typed: true})
		if err == nil && known {
			result.Seen = &pb.FileVersion{Path: change.Path, Hash: result.GetChanges()[0].GetHash()}
		}
		return result, err
	}
}

// keepsMode holds for a change that leaves a regular file, and its mode alone.
func keepsMode(change *pb.FileChange) bool {
	return change.GetHash() != "" && change.GetMode() == 0 && change.GetBaseMode() == 0
}

// EditArgs are the arguments of edit_file. A pointer marks a required argument whose empty value means something.
type EditArgs struct {
	File
	OldString  string  `json:"old_string" jsonschema:"text to replace, copied from the file without line numbers"`
	NewString  *string `json:"new_string" jsonschema:"text to put in its place"`
	ReplaceAll bool    `json:"replace_all,omitempty" jsonschema:"replace every exact match"`
}

func editTool() tools.Tool {
	return tools.Drafting(&pb.ToolSpec{
		Name: tool.EditFile, Agents: tool.ForEditors,
		Description: "Replace text in a file. `old_string` must match exactly one place, so include enough surrounding lines, or set `replace_all`. " +
			"The change goes into a draft that is reviewed before it is written.",
	}, func(_ *pb.Grant, change *pb.FileChange) bool { return change.GetBase() != "" && keepsMode(change) }, drafting(true, Edit))
}

// Edit replaces text in a file.
func Edit(v workspace.View, args EditArgs) (Change, error) {
	if args.NewString == nil {
		return Change{}, tool.Missing("new_string")
	}
	path, before, err := openExisting(v, args.File)
	if errors.Is(err, errNoFile) {
		return Change{}, fmt.Errorf("%w, or create this one with write_file", err)
	} else if err != nil {
		return Change{}, err
	}
	result, err := edit.Replace(before.Content, unmask(v, args.OldString, before), unmask(v, *args.NewString, before), args.ReplaceAll)
	if miss, ok := errors.AsType[*edit.Miss](err); ok {
		return Change{}, fmt.Errorf("%w in %s. %s", err, path, advice(v, miss, before.Content, args.OldString))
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

// unmask puts back the secrets of a file where a model repeats their masks.
func unmask(v workspace.View, text string, file workspace.File) string {
	if !secret.HasMask(text) {
		return text
	}
	return v.Secrets().Restore(text, string(file.Content))
}

func advice(v workspace.View, miss *edit.Miss, content []byte, old string) string {
	text := "Nothing in the file is like it; read the file again."
	if miss.Line > 0 {
		first := max(miss.Line-missContext, 1)
		lines, _ := page(v, withoutBOM(content), first, min(miss.Count+2*missContext, maxMissLines))
		text = "The nearest lines are:\n" + lines
	}
	if regexp.MustCompile(`^ *\d+\t`).MatchString(old) {
		return "Leave out the number and tab that read_file puts before each line. " + text
	}
	return lookAlike(content, old) + text
}

// WriteArgs are the arguments of write_file.
type WriteArgs struct {
	File
	Content *string `json:"content" jsonschema:"the whole content of the file"`
}

func writeTool() tools.Tool {
	return tools.Drafting(&pb.ToolSpec{
		Name: tool.WriteFile, Agents: tool.ForEditors,
		Description: "Create a file, or replace all of one that you have read. To change part of a file, use `edit_file`. The change goes into a " +
			"draft that is reviewed before it is written.",
	}, func(_ *pb.Grant, change *pb.FileChange) bool {
		return change.GetHash() != "" && change.GetMode() != patch.LinkMode
	}, drafting(false, Write))
}

// Write creates a file or replaces all of it.
func Write(v workspace.View, args WriteArgs) (Change, error) {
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
	content, err := edit.Rewrite(before.Content, unmask(v, *args.Content, before))
	if err != nil {
		return Change{}, fmt.Errorf("%s: %w", name, err)
	}
	return change(name, before, content, fmt.Sprintf("%s %s (%s).", verb, name, counted(countLines(content), "line")))
}

func change(path string, before workspace.File, content []byte, output string) (Change, error) {
	after := workspace.File{Content: content, Mode: before.Mode, Exists: true}
	if !before.Exists {
		after.Mode = workspace.NewFileMode
	} else if bytes.Equal(before.Content, content) {
		return Change{}, fmt.Errorf("this changes nothing: %s already has that text", path)
	}
	if err := cmp.Or(checkText("the new content of "+path, content), checkWhole(path, before.Content, content)); err != nil {
		return Change{}, err
	}
	return Change{Path: path, Before: before, After: after, Output: output}, nil
}
