package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	defaultSeconds, maxSeconds = 120, 3600
	// maxListed is how many changed files a result names one by one.
	maxListed = 40
)

type shellArgs struct {
	Command    string `json:"command" jsonschema:"a bash command line"`
	Workdir    string `json:"workdir,omitempty" jsonschema:"folder to start in; defaults to the workspace"`
	Timeout    int    `json:"timeout,omitempty" jsonschema:"seconds; defaults to 120, at most 3600"`
	Discard    bool   `json:"discard,omitempty" jsonschema:"keep its changes out of your draft, for an experiment; those to ignored files are not undone"`
	Background bool   `json:"background,omitempty" jsonschema:"for a server or a watcher: it keeps running, and you get its id"`
	// Other products' shells take one.
	Description string `json:"description,omitempty"`
}

// ShellTools returns shell, and the tools for its background commands. Hosts are those that the settings let commands reach.
func (r *Runner) ShellTools(hosts []string) []tools.Tool {
	network := "It reaches only the hosts that the user grants; try one, and they are asked if they are there."
	if len(hosts) > 0 {
		network = "It reaches " + text.List(hosts, 20) + ", and other hosts only if the user grants them."
	}
	shell := tools.Drafting(&pb.ToolSpec{
		Name: tool.Shell, Agents: tool.ForAll,
		Description: "Run a command in a sandbox, on the workspace with your edits in place: tests, builds, formatters, package managers, git. " +
			"If you can edit, the files that it changes and the commits that it makes join your draft, even if it fails. Commit only if asked to. " +
			"What git ignores, the home folder and /tmp last for the conversation and are not proposed. " +
			"Each command starts in a new shell with no input, and its processes end with it unless you set `background`. " + network,
	}, func(grant *pb.Grant, _ *pb.FileChange) bool { return tool.Edits(grant.GetTools()) }, r.shell)
	shell.Timed = true
	return append([]tools.Tool{shell}, r.backgroundTools()...)
}

func (r *Runner) shell(ctx context.Context, call *tools.Call, args shellArgs) (*pb.ToolResult, error) {
	command, err := args.check(call)
	if err = cmp.Or(err, Permitted(call)); err != nil {
		return nil, err
	}
	return r.once(ctx, call, func(s *session) (*pb.ToolResult, error) {
		if args.Background {
			return r.startBackground(ctx, call, s, command)
		}
		ran, err := r.command(ctx, call, s.sandbox, command)
		if err != nil || ran.abandoned != nil {
			return ran.abandoned, err
		}
		ran.Notes = append(ran.Notes, r.lossNote(ctx, call, s, ran.id)...)
		if args.Discard && ran.CutOff == "" {
			ran.Notes = append(ran.Notes, sandbox.IgnoredStays)
		}
		return ran.result(ctx, call)
	})
}

// finished is a command that has come to its end.
type finished struct {
	sandbox.Outcome
	id string
	// git has the draft's new entries for repositories.
	git []*pb.FileChange
	// abandoned is the whole result if the command did not run.
	abandoned *pb.ToolResult
}

func (f finished) result(ctx context.Context, call *tools.Call) (*pb.ToolResult, error) {
	changes, told := keep(f.Outcome)
	result, err := call.Propose(ctx, text.Clip(told, tool.MaxBytes), changes...)
	if err == nil {
		result.Execution, result.Changes = f.id, append(result.Changes, f.git...)
	}
	return result, err
}

// prepare completes a command with what a person has granted, and returns the view that it runs on.
func prepare(ctx context.Context, call *tools.Call, run access.Run, command *sandbox.Command) (view workspace.View, gitHashes map[string]string, err error) {
	granted, err := run.Granted(ctx)
	if err != nil {
		return view, nil, err
	}
	opened, outside := call.Opened(granted)
	command.Hosts, command.Paths = granted.GetHosts(), outside
	command.Ask = asker(run, "The command `"+text.Brief(command.Line, 200)+"`")
	command.Git, gitHashes, err = gitStates(ctx, call)
	return workspace.View{Workspace: call.View.Opening(opened), Overlay: call.View.Overlay}, gitHashes, err
}

var errCommandStopped = errors.New("the command was stopped, and none of its changes entered your draft")

// command runs one in a session, on the record.
func (r *Runner) command(ctx context.Context, call *tools.Call, session *sandbox.Session, command sandbox.Command) (ran finished, failure error) {
	view, gitHashes, err := prepare(ctx, call, call.Access, &command)
	if err != nil {
		return ran, err
	}
	masker := view.Secrets()
	execution := &pb.Check{Task: call.Task, Run: call.Run, Name: tool.Shell, Command: text.Clip(masker.Mask(command.Line), loggedBytes)}
	err = r.logged(ctx, execution, masker, func(ctx context.Context, live *live) (sandbox.Outcome, error) {
		command.Live = live
		ran.Outcome, failure = session.Run(ctx, view, command)
		return ran.Outcome, failure
	})
	ran.id = execution.GetId()
	lost, wasLost := errors.AsType[sandbox.OperationLostError](failure)
	switch {
	case err == nil && wasLost:
		ran.abandoned = abandon(command.Git[string(lost)])
		return ran, nil
	case err == nil && execution.GetState() == pb.CheckState_CHECK_STATE_STOPPED && ran.Whole() != "":
		return ran, fmt.Errorf("%w. It had printed:\n%s", errCommandStopped, ran.Summary())
	case err == nil && execution.GetState() == pb.CheckState_CHECK_STATE_STOPPED:
		return ran, errCommandStopped
	case err != nil || failure != nil:
		return ran, cmp.Or(err, failure)
	}
	ran.git, err = draftGit(ctx, call, command, gitHashes, &ran.Outcome)
	return ran, err
}

func (args shellArgs) check(call *tools.Call) (command sandbox.Command, err error) {
	switch {
	case strings.TrimSpace(args.Command) == "":
		return command, tool.Missing("command")
	case len(args.Command) > tool.MaxCommandBytes || strings.ContainsRune(args.Command, 0):
		return command, fmt.Errorf("a command may have %d bytes and no NUL; put a longer script in a file", tool.MaxCommandBytes)
	case args.Timeout < 0:
		return command, errors.New("timeout cannot be negative")
	}
	command.Line, command.Timeout = args.Command, time.Duration(min(cmp.Or(args.Timeout, defaultSeconds), maxSeconds))*time.Second
	command.Refuse = func(path string) error { return args.refuse(call.Grant, path) }
	command.Dir, err = call.View.Find(args.Workdir)
	if err == nil && !call.View.IsFolder(command.Dir) {
		err = fmt.Errorf("workdir %s is no folder of the workspace; for one that an earlier command made, use cd", command.Dir)
	}
	return command, err
}

func (args shellArgs) refuse(grant *pb.Grant, path string) error {
	switch {
	case args.Discard:
		return errors.New("you asked to discard changes")
	case !tool.Edits(grant.GetTools()):
		return errors.New("you cannot edit files")
	case patch.IsGitPath(path): // its commits are held to the scope
	case tools.InScope(&pb.Grant{DenyWrite: grant.GetDenyWrite()}, path) != nil:
		return errors.New("your agent file forbids changes there")
	case tools.InScope(grant, path) != nil:
		return errors.New("outside your scope (" + strings.Join(grant.GetScope(), ", ") + ")")
	}
	return nil
}

// keep returns the changes that enter the draft, and the result that tells of them and of the rest.
func keep(outcome sandbox.Outcome) (kept []tools.Change, told string) {
	told = outcome.Summary()
	switch {
	case outcome.CutOff != "":
		return nil, told + "[None of its changes entered your draft.]"
	case outcome.Passed():
		told += "[Exit status 0.]\n"
	}
	for _, made := range outcome.Changes {
		kept = append(kept, tools.Change{Path: made.Path, Before: made.Before, After: made.After})
	}
	return kept, strings.TrimSuffix(told+describeKept(kept)+describeDropped(outcome.Dropped), "\n")
}

func describeKept(changes []tools.Change) string {
	var paths, entries []string
	for _, change := range changes {
		kind := "changed"
		switch {
		case !change.Before.Exists:
			kind = "new"
		case !change.After.Exists:
			kind = "deleted"
		}
		paths, entries = append(paths, change.Path), append(entries, change.Path+" ("+kind+")")
	}
	switch {
	case len(changes) == 0:
		return ""
	case len(changes) > maxListed:
		return fmt.Sprintf("[Into your draft: %d files, in %s]\n", len(changes), report.Folders(paths))
	}
	return "[Into your draft: " + strings.Join(entries, ", ") + "]\n"
}

func describeDropped(dropped []sandbox.Dropped) (told string) {
	var reasons []string
	paths := map[string][]string{}
	for _, each := range dropped {
		if paths[each.Reason] == nil {
			reasons = append(reasons, each.Reason)
		}
		paths[each.Reason] = append(paths[each.Reason], text.Visible(each.Path))
	}
	for _, reason := range reasons[:min(len(reasons), maxListed/4)] {
		told += fmt.Sprintf("[Not kept: %s. Reason: %s.]\n", text.List(paths[reason], maxListed/4), text.Visible(reason))
	}
	if told != "" {
		told += "[The command itself saw those changes. Later commands and reads do not.]"
	}
	return told
}
