package commands

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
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
		fmt.Fprintf(&description, "\n- %s: `%.300s`", name, secret.Mask(strings.Join(checks[name].Command, " ")))
		if checks[name].Required {
			description.WriteString(" (required)")
		}
	}
	made := tools.Reading(&pb.ToolSpec{Name: tool.RunCheck, Agents: tool.ForEditors, Description: description.String()}, r.runCheck)
	made.Timed = true
	return made
}

func (r *Runner) runCheck(ctx context.Context, call *tools.Call, args checkArgs) (*pb.ToolResult, error) {
	command, known := call.Policy.Checks[args.Name]
	if !known {
		return nil, fmt.Errorf("there is no check %q; the checks: %s", args.Name, strings.Join(slices.Sorted(maps.Keys(call.Policy.Checks)), ", "))
	}
	if err := cmp.Or(r.Sandbox().ChecksAvailable(), Permitted(call)); err != nil {
		return nil, err
	}
	files, err := r.Snapshot(ctx, call.Task, call.View)
	if err != nil {
		return nil, err
	}
	files.Access = &call.Access
	check, err := r.Check(ctx, &pb.Check{Task: call.Task, Run: call.Run, Name: args.Name}, command, files)
	return &pb.ToolResult{Output: fmt.Sprintf("Check %s %s.\n%s", args.Name, report.CheckState(check.GetState()), check.GetOutput()), Execution: check.GetId()}, err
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

// Check runs a check, unless the task has seen it pass on the very same files.
func (r *Runner) Check(ctx context.Context, check *pb.Check, command config.Check, files Snapshot) (*pb.Check, error) {
	earlier, err := taskstate.Read(ctx, r.Bus, check.GetTask(), bus.Checks(check.GetTask()))
	if err != nil {
		return nil, err
	}
	check.Fingerprint = ids.Digest(fmt.Sprintf("%q %v %s %s", check.GetName(), command, files.Sources, files.Ignored))
	for _, other := range slices.Concat(files.Passed, earlier.Executions()) {
		if other.GetFingerprint() == check.GetFingerprint() && !taskstate.Failed(other) {
			return other, nil
		}
	}
	check.CheckCommand = files.View.Secrets().Mask(text.Clip(commandLine(command.Command), loggedBytes))
	var reach sandbox.Command
	if files.Access != nil {
		granted, err := files.Access.Granted(ctx)
		if err != nil {
			return nil, err
		}
		reach.Hosts, reach.Ask = granted.GetHosts(), asker(*files.Access, "The check "+check.GetName())
	}
	return check, r.logged(ctx, check, files.View.Secrets(), func(ctx context.Context, output *live) (sandbox.Outcome, error) {
		reach.Live = output
		return r.Sandbox().Check(ctx, files.View, command, r.setups(command, files), reach)
	})
}

// commandLine returns a check's command as a person would type it.
func commandLine(arguments []string) string {
	if len(arguments) == 3 && arguments[1] == "-c" && strings.HasSuffix(arguments[0], "sh") {
		return arguments[2]
	}
	return strings.Join(arguments, " ")
}
