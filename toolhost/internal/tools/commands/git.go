package commands

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// gitStates returns the state of each repository as a run sees it, by the path of its entry, and the blob that holds each.
func gitStates(ctx context.Context, call *tools.Call) (states map[string]*pb.GitState, hashes map[string]string, err error) {
	states, hashes = map[string]*pb.GitState{}, map[string]string{}
	for _, proposal := range call.Waiting {
		if name := proposal.GetPath(); patch.IsGitPath(name) && call.Draft[name] == nil && err == nil {
			hashes[name] = proposal.GetHash()
			states[name], err = patch.LoadGitState(ctx, call.Blobs, proposal.GetConversation(), proposal.GetHash())
		}
	}
	for name, entry := range call.Draft {
		if patch.IsGitPath(name) && err == nil {
			hashes[name] = entry.GetHash()
			states[name], err = patch.LoadGitState(ctx, call.Blobs, call.Task, entry.GetHash())
		}
	}
	return states, hashes, err
}

// draftGit returns the draft's entries for what a command did to repositories. It adds to the outcome what the model must know of that.
func draftGit(ctx context.Context, call *tools.Call, command sandbox.Command, hashes map[string]string, outcome *sandbox.Outcome) (entries []*pb.FileChange, err error) {
	after := map[string]*pb.GitState{}
	for name, state := range command.Git {
		if state.GetUnfinished() != "" && outcome.CutOff == "" && !outcome.Discarded { // it takes in what this command has changed
			after[name] = proto.CloneOf(state)
		}
	}
	maps.Copy(after, outcome.Git)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		state := after[name]
		entry := &pb.FileChange{Path: name, Base: hashes[name], ByCommand: true}
		if earlier := call.Draft[name]; earlier != nil {
			entry.Base = earlier.GetBase()
		}
		var refusal error
		switch {
		case command.Refuse != nil && command.Refuse(name) != nil:
			refusal = command.Refuse(name)
		case state.GetUnfinished() != "":
			noteUnfinished(call, entry, state, outcome)
		case state != nil:
			refusal = inspect(ctx, call, name, state, command.Git[name], outcome)
		}
		if refusal != nil {
			outcome.Dropped = append(outcome.Dropped, sandbox.Dropped{Path: name, Reason: "its commits and branches were put back: " + refusal.Error()})
			if command.Git[name].GetUnfinished() == "" {
				continue
			}
			state = withoutOperation(command.Git[name]) // it is over all the same, and its files stay
		}
		if state != nil {
			if entry.Hash, err = storeState(ctx, call, state); err != nil {
				return nil, err
			}
		}
		if entry.GetHash() != hashes[name] {
			entries = append(entries, entry)
		}
	}
	return entries, ctx.Err()
}

func withoutOperation(state *pb.GitState) *pb.GitState {
	if state.GetHeadAfter() == nil { // the draft had no commits before it
		return nil
	}
	state = proto.CloneOf(state)
	state.Unfinished, state.BeforeUnfinished = "", nil
	return state
}

func storeState(ctx context.Context, call *tools.Call, state *pb.GitState) (string, error) {
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(state)
	if err != nil {
		return "", err
	}
	return call.Blobs.PutBlob(ctx, call.Task, content)
}

func inspect(ctx context.Context, call *tools.Call, name string, state, earlier *pb.GitState, outcome *sandbox.Outcome) error {
	found, err := tools.InspectCommits(ctx, call.View.Workspace, call.Grant, name, state, earlier.GetCommits())
	if err != nil {
		return err
	}
	for _, commit := range found.Change.GetCommits() {
		state.Commits = append(state.Commits, commit.GetHash())
	}
	outcome.Notes = append(outcome.Notes, "Git, in your draft: "+strings.Join(patch.GitSummary(found.Change), "; ")+".")
	return nil
}

// noteUnfinished records how the draft was before an operation, for each path that it has not recorded yet.
func noteUnfinished(call *tools.Call, own *pb.FileChange, state *pb.GitState, outcome *sandbox.Outcome) {
	recorded := map[string]bool{}
	for _, entry := range state.GetBeforeUnfinished() {
		recorded[entry.GetPath()] = true
	}
	record := func(name, base string) {
		if !recorded[name] {
			state.BeforeUnfinished = append(state.BeforeUnfinished, cmp.Or(call.Draft[name], &pb.FileChange{Path: name, Base: base, Hash: base}))
		}
	}
	record(own.GetPath(), own.GetBase())
	for _, change := range outcome.Changes {
		record(change.Path, workspace.Draft(change.Before).Hash)
	}
	outcome.Notes = append(outcome.Notes, fmt.Sprintf("A git %s is in progress. Finish or undo it before you answer or start a sub-agent: "+
		"otherwise it is dropped, with your changes to the files that commands have touched since it began.", state.GetUnfinished()))
}

// abandon takes back an operation whose git folder is gone. Its files alone would be a change that nobody meant.
func abandon(state *pb.GitState) *pb.ToolResult {
	return &pb.ToolResult{
		Changes: state.GetBeforeUnfinished(),
		Output:  fmt.Sprintf("[The command did not run. The git %s that was in progress was lost, so the files are back as they were before it began.]", state.GetUnfinished()),
	}
}
