package files

import (
	"cmp"
	"context"
	"fmt"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files/applypatch"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// PatchTool is apply_patch. It is no grant of its own: each of its changes must be one that a granted tool could make.
func PatchTool() tools.Tool { return tools.Drafting(tool.PatchSpec(), nil, applyPatch) }

func applyPatch(ctx context.Context, call *tools.Call, args tool.PatchArgs) (*pb.ToolResult, error) {
	planned, summary, err := applypatch.Plan(args.Input, func(name string) (string, workspace.File, error) {
		return open(call.View, File{FilePath: name})
	}, call.View.Secrets())
	var changes []tools.Change
	for _, each := range planned {
		if !each.Before.Exists {
			err = cmp.Or(err, call.View.CanCreate(each.Path))
		}
		if each.After.Exists {
			err = cmp.Or(err, checkText(fmt.Sprint("the new content of ", each.Path), each.After.Content), checkWhole(each.Path, each.Before.Content, each.After.Content))
		}
		changes = append(changes, tools.Change{Path: each.Path, Before: each.Before, After: each.After, Typed: true})
	}
	if err != nil {
		return nil, err
	}
	return call.Propose(ctx, summary, changes...)
}
