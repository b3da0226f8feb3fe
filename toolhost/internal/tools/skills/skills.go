// Package skills is the tool that loads a skill, or a file that comes with one.
package skills

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// maxBodyBytes is above the cap on other output, since a skill is of use only whole.
	maxBodyBytes = 2 * tool.MaxBytes
	maxListed    = 50
)

type args struct {
	Name   string `json:"name" jsonschema:"the skill's name"`
	File   string `json:"file,omitempty" jsonschema:"a file in its folder, to read instead"`
	Offset int    `json:"offset,omitempty" jsonschema:"first line of that file to return"`
}

// Tool returns use_skill. Load returns the skills that the calling run has.
func Tool(load func(*tools.Call) []*definitions.Skill) tools.Tool {
	return tools.Reading(&pb.ToolSpec{
		Name: tool.UseSkill, Agents: tool.ForAll,
		Description: "Load one of the skills that your instructions list, and follow it. It may name files of its own, which you can read here or run in the shell.",
	}, func(_ context.Context, call *tools.Call, given args) (*pb.ToolResult, error) {
		all := load(call)
		skill := definitions.FindSkill(all, given.Name)
		if skill == nil {
			var names []string
			for _, other := range all {
				names = append(names, other.GetName())
			}
			return nil, fmt.Errorf("there is no skill %.100q; the skills: %s", given.Name, text.List(names, maxListed))
		}
		if given.File != "" {
			output, err := read(call, skill, given)
			return &pb.ToolResult{Output: output}, err
		}
		told := fmt.Sprintf("The skill %s, whose folder is %s:\n\n%s", skill.GetName(), path.Dir(skill.GetPath()), text.Clip(skill.Body, maxBodyBytes))
		if len(skill.Body) > maxBodyBytes {
			told += "\n[Cut here. Read the rest as its file " + path.Base(skill.GetPath()) + ".]"
		}
		if names := bundled(skill); len(names) > 0 {
			told += "\n\nIts files: " + text.List(names, maxListed)
		}
		return &pb.ToolResult{Output: told, Guidance: []*pb.Guidance{{Source: skill.GetPath(), Text: told}}}, nil
	})
}

func bundled(skill *definitions.Skill) (names []string) {
	_ = fs.WalkDir(skill.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && name != path.Base(skill.GetPath()):
			names = append(names, strings.ToValidUTF8(name, "\uFFFD"))
		}
		return nil
	})
	return names
}

// read takes a skill's folder for a workspace, so that the same files are closed in it.
func read(call *tools.Call, skill *definitions.Skill, given args) (string, error) {
	view, dir := call.View, path.Dir(skill.GetPath())
	name := path.Join(dir, strings.TrimPrefix(given.File, dir+"/"))
	if path.IsAbs(dir) {
		folder, err := view.Beside(dir)
		if err != nil {
			return "", err
		}
		defer folder.Close()
		view = workspace.View{Workspace: folder}
	}
	output, _, _, err := files.Read(view, files.ReadArgs{File: files.File{FilePath: name}, Offset: given.Offset})
	return output, err
}
