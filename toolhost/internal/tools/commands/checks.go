package commands

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

type checkArgs struct {
	Name string `json:"name" jsonschema:"the check to run"`
}

// CheckTool returns run_check for a workspace's checks. The model gives a name, never a command line.
func (r *Runner) CheckTool(checks map[string]config.Check) tools.Tool {
	var description strings.Builder
	description.WriteString("Run one of the project's checks with your edits in place, and get its output. " +
		"Fix what fails and run it again before you answer. Nothing is written while a required check fails. The checks:")
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		fmt.Fprintf(&description, "\n- %s: `%.300s`", name, strings.Join(checks[name].Command, " "))
		if checks[name].Required {
			description.WriteString(" (required)")
		}
	}
	made := tools.Reading(&pb.ToolSpec{Name: tool.RunCheck, Agents: tool.ForEditors, Description: description.String()}, tools.Text(r.runCheck))
	made.Timed = true
	return made
}

func (r *Runner) runCheck(ctx context.Context, call *tools.Call, args checkArgs) (string, error) {
	command, known := call.Policy.Checks[args.Name]
	if !known {
		return "", fmt.Errorf("there is no check %q; the checks: %s", args.Name, strings.Join(slices.Sorted(maps.Keys(call.Policy.Checks)), ", "))
	}
	if err := r.Sandbox.ChecksAvailable(); err != nil {
		return "", err
	}
	if err := Permitted(call); err != nil {
		return "", err
	}
	check, err := r.Check(ctx, &pb.Check{Task: call.Task, Run: call.Run, Name: args.Name}, command, call.View)
	return fmt.Sprintf("Check %s %s.\n%s", args.Name, report.CheckState(check.GetState()), check.GetOutput()), err
}

// Permitted checks a draft before it is laid on a disk, since it comes from a worker.
func Permitted(call *tools.Call) error {
	for _, change := range call.Draft {
		if err := call.Permit(change, call.Draft); err != nil {
			return err
		}
	}
	return nil
}

// Check runs a check on a view, unless the task has seen it pass on the same changes.
func (r *Runner) Check(ctx context.Context, check *pb.Check, command config.Check, view workspace.View) (*pb.Check, error) {
	earlier, err := taskstate.Read(ctx, r.Bus, check.GetTask(), bus.Checks(check.GetTask()))
	if err != nil {
		return nil, err
	}
	if check.Fingerprint, err = r.fingerprint(ctx, check, command, view); err != nil {
		return nil, err
	}
	for _, other := range earlier.Checks() {
		if other.GetFingerprint() == check.GetFingerprint() && !taskstate.Failed(other) {
			return other, nil
		}
	}
	return check, r.logged(ctx, check, func(ctx context.Context, output *live) (sandbox.Outcome, error) {
		return r.Sandbox.Check(ctx, view, command, output)
	})
}

// fingerprint stands for a command and all that the task changes in the view, written already or not.
func (r *Runner) fingerprint(ctx context.Context, check *pb.Check, command config.Check, view workspace.View) (string, error) {
	decided, err := taskstate.Read(ctx, r.Bus, check.GetTask(), bus.Proposals(check.GetTask()))
	if err != nil {
		return "", err
	}
	files := map[string]string{}
	for _, proposal := range decided.Proposals() {
		if path := proposal.GetPath(); proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED && !view.Drafts(path) {
			file, _ := view.Entry(path) // one that cannot be read counts as absent
			files[path] = fmt.Sprint(workspace.Draft(file).Hash, view.Mode(path)&0o100)
		}
	}
	for path, drafted := range view.Overlay {
		files[path] = fmt.Sprint(drafted.Hash, view.Mode(path)&(0o100|fs.ModeSymlink))
	}
	return ids.Digest(fmt.Sprintf("%q %v %q", check.GetName()+r.Commit, command, files)), nil // maps print in order
}
