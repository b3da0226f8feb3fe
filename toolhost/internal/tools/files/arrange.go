package files

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// DeleteArgs are the arguments of delete_file.
type DeleteArgs struct{ File }

func deleteTool() tools.Tool {
	return tools.Drafting(&pb.ToolSpec{
		Name: tool.DeleteFile, Agents: tool.ForEditors,
		Description: "Delete a file or a link; read a text file first. The change goes into a draft that is reviewed before it is written.",
	}, func(_ *pb.Grant, change *pb.FileChange) bool { return change.GetHash() == "" }, drafting(false, Delete))
}

// Delete removes a file, or a link and not what it leads to.
func Delete(v workspace.View, args DeleteArgs) (Change, error) {
	name, before, err := entry(v, "file_path", args.Name())
	return Change{Path: name, Before: before, Output: fmt.Sprintf("Deleted %s.", name)}, err
}

// entry returns the file or link that an argument names, text or not.
func entry(v workspace.View, argument, name string) (string, workspace.File, error) {
	if name == "" {
		return "", workspace.File{}, tool.Missing(argument)
	}
	located, err := v.FindEntry(name)
	if err != nil {
		return "", workspace.File{}, err
	}
	file, err := v.Entry(located)
	switch {
	case err != nil:
	case secret.HoldsPrivateKey(file.Content):
		err = fmt.Errorf("%s holds a private key, so it is a secret and closed to tools", located)
	case !file.Exists && v.IsFolder(located):
		err = fmt.Errorf("%s is a folder; name one file at a time", located)
	case !file.Exists:
		err = fmt.Errorf("%s does not exist; find files with glob", located)
	}
	return located, file, err
}

type moveArgs struct {
	From string `json:"from" jsonschema:"the file's path"`
	To   string `json:"to" jsonschema:"its new path; folders are made as needed"`
}

func moveTool() tools.Tool {
	return tools.Drafting(&pb.ToolSpec{
		Name: tool.MoveFile, Agents: tool.ForEditors,
		Description: "Move or rename one file, in your draft. You need not have read it. References to it are yours to update.",
	}, func(_ *pb.Grant, change *pb.FileChange) bool { return change.GetHash() == "" || change.GetBase() == "" }, move)
}

func move(ctx context.Context, call *tools.Call, args moveArgs) (*pb.ToolResult, error) {
	from, file, err := entry(call.View, "from", args.From)
	if err != nil {
		return nil, err
	}
	if args.To == "" {
		return nil, tool.Missing("to")
	}
	to, err := call.View.FindEntry(args.To)
	if err == nil && (strings.HasSuffix(args.To, "/") || call.View.IsFolder(to)) {
		to, err = call.View.Locate(path.Join(to, path.Base(from)))
	}
	if err != nil {
		return nil, err
	}
	if respelt := path.Join(path.Dir(from), path.Base(args.To)); to == from && strings.EqualFold(respelt, from) {
		to = respelt // where letter case is ignored, the new name has led to the file itself
	}
	if to == from {
		return nil, fmt.Errorf("%s is there already: from and to name the same file", from)
	}
	if taken, err := call.View.Entry(to); err != nil {
		return nil, err
	} else if taken.Exists {
		return nil, fmt.Errorf("%s already exists; delete it first if it is to be replaced", to)
	}
	if err := call.View.CanCreate(to); err != nil {
		return nil, err
	}
	result, err := call.Propose(ctx, fmt.Sprintf("Moved %s to %s.", from, to), tools.Change{Path: from, Before: file}, tools.Change{Path: to, After: file})
	if err == nil && call.HasRead(from, file) {
		result.Seen = &pb.FileVersion{Path: to, Hash: result.GetChanges()[1].GetHash()}
	}
	return result, err
}

type revertArgs struct{ File }

func revertTool() tools.Tool {
	return tools.Drafting(&pb.ToolSpec{
		Name: tool.RevertFile, Agents: tool.ForEditors,
		Description: "Take a file, or all under a folder, out of your draft, so that it is as you found it. This also undoes a move.",
	}, nil, revert)
}

func revert(_ context.Context, call *tools.Call, args revertArgs) (*pb.ToolResult, error) {
	if args.Name() == "" {
		return nil, tool.Missing("file_path")
	}
	name, err := call.View.FindEntry(args.Name())
	if err != nil {
		return nil, err
	}
	named := func(file string) bool { return file != "" && (name == "." || strings.HasPrefix(file+"/", name+"/")) }
	reverted := map[string]bool{}
	for file, drafted := range call.Draft {
		if source := drafted.GetMovedFrom(); named(file) || named(source) {
			reverted[file] = true
			if left := call.Draft[source]; left != nil && left.GetHash() == "" {
				reverted[source] = true
			}
		}
	}
	if len(reverted) == 0 {
		return nil, fmt.Errorf("your draft does not change %s", name)
	}
	result := &pb.ToolResult{Output: fmt.Sprintf("Took %s out of your draft.", name)}
	if len(reverted) > 1 {
		result.Output = fmt.Sprintf("Took %d files out of your draft.", len(reverted))
	}
	for _, file := range slices.Sorted(maps.Keys(reverted)) {
		result.Changes = append(result.Changes, &pb.FileChange{Path: file})
	}
	return result, nil
}
