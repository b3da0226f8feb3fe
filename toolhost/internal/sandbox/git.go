package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Where a sandbox has each repository's git folder, and its real objects.
const gitMount, objectsMount = "/.errand/git", "/.errand/objects"

// maxPackBytes leaves room in a draft's file for the rest of a GitState.
const maxPackBytes = workspace.MaxFileBytes - 1<<20

// gitFolder describes an environment's own refs, index and objects for one repository.
type gitFolder struct {
	// Version, Branches and Head are the real repository's, when the folder was made.
	Version  string
	Branches map[string]string
	Head     gitview.Head
	// State is the stateKey of what commands have made of it since.
	State string
	// staged is its index after the latest command, and stamp that of the index file.
	staged map[string]gitview.IndexEntry
	stamp  layer.Stamp
}

// OperationLostError names a repository whose git folder was lost while an operation was in progress.
type OperationLostError string

func (path OperationLostError) Error() string {
	return "the operation in progress in " + string(path) + " was lost"
}

// stateKey tells apart the states that need different git folders. It is empty for the real repository's own.
func stateKey(state *pb.GitState) string {
	key := []string{state.GetUnfinished()}
	for _, move := range state.GetMoves() {
		key = append(key, move.GetBranch()+"="+move.GetTo())
	}
	if after := state.GetHeadAfter(); !proto.Equal(after, state.GetHeadBefore()) {
		key = append(key, "HEAD="+after.GetBranch()+":"+after.GetCommit())
	}
	return strings.Join(key, " ")
}

func (s *Session) gitDir(repo *gitview.Repository) string {
	return s.env.path("git-" + ids.Digest(repo.Path))
}

// seenAt returns where commands see a folder that is mounted for them.
func (s *Session) seenAt(m mount) string {
	if s.backend.remaps() {
		return m.target
	}
	return m.source
}

// showGit brings each repository's git folder in step with the draft. It returns the files that the view needs for that, by absolute path.
func (s *Session) showGit(v workspace.View, shown *shown, states map[string]*pb.GitState) (map[string]workspace.File, error) {
	files := map[string]workspace.File{}
	for _, repo := range shown.visible() {
		id := ids.Digest(repo.Path)
		own, objects := mount{writable, s.gitDir(repo), path.Join(gitMount, id)}, mount{readOnly, repo.Objects[0], path.Join(objectsMount, id)}
		shown.mounts = append(shown.mounts, own, objects)
		for _, dir := range repo.Objects[1:] {
			shown.mounts = append(shown.mounts, mount{readOnly, dir, dir})
		}
		maps.Copy(files, repo.HookFiles)
		files[filepath.Join(repo.Top, ".git")] = workspace.File{Content: []byte("gitdir: " + s.seenAt(own) + "\n"), Mode: 0o644, Exists: true}

		state, folder := states[repo.Path], s.git[repo.Path]
		current := folder != nil && folder.State == stateKey(state) && exists(filepath.Join(own.source, "HEAD"))
		switch {
		case current && (folder.Version == repo.Version || state.GetUnfinished() != ""):
		case state.GetUnfinished() != "":
			return nil, OperationLostError(repo.Path)
		default:
			tempdir.RemoveTree(own.source)
			if err := repo.Write(own.source, slices.Concat([]string{s.seenAt(objects)}, repo.Objects[1:]), state); err != nil {
				return nil, err
			}
			s.git[repo.Path] = &gitFolder{Version: repo.Version, Branches: repo.Branches, Head: repo.Head, State: stateKey(state)}
			if state != nil {
				shown.rebuilt = append(shown.rebuilt, repo)
			}
		}
	}
	if len(shown.visible()) == 0 {
		return files, nil
	}
	main := shown.repositories[0]
	return files, main.ListDraft(s.gitDir(main), s.seenAt(mount{source: s.layer.Dir, target: v.Dir()}), v)
}

// runGit runs one of gitview's scripts in the sandbox. Outside it, a git folder that commands can write could run any program.
func (s *Session) runGit(ctx context.Context, v workspace.View, shown *shown, repo *gitview.Repository, program []string, command Command) error {
	dir, _ := filepath.Rel(v.Dir(), repo.Top)
	outcome, err := s.runIn(ctx, v, shown, program, Command{Dir: dir, Timeout: gitTimeout, Paths: command.Paths})
	if err == nil && !outcome.Passed() {
		err = errors.New(text.Gist(outcome.Summary()))
	}
	return err
}

const gitTimeout = 2 * time.Minute

// restoreGit gives new git folders the draft's commits.
func (s *Session) restoreGit(ctx context.Context, v workspace.View, shown *shown, command Command) error {
	for _, repo := range shown.rebuilt {
		if err := s.runGit(ctx, v, shown, repo, gitview.RestoreScript(command.Git[repo.Path]), command); err != nil {
			delete(s.git, repo.Path)
			return fmt.Errorf("restore the draft's commits: %w", err)
		}
	}
	return nil
}

// captureGit adds to an outcome the new state of each repository that the command has changed.
func (s *Session) captureGit(ctx context.Context, v workspace.View, shown *shown, command Command, outcome *Outcome) {
	outcome.Git = map[string]*pb.GitState{}
	for _, repo := range shown.visible() {
		folder, before := s.git[repo.Path], command.Git[repo.Path]
		refs, err := gitview.ReadRefs(s.gitDir(repo))
		after := folder.stateOf(refs, repo, before)
		folder.State = stateKey(after)
		switch {
		case err != nil:
		case refs.HasTags && strings.Contains(command.Line, "tag"):
			outcome.Notes = append(outcome.Notes, "Tags are not proposed: leave them to the user.")
		}
		if err == nil && folder.State == stateKey(before) {
			continue
		}
		if err == nil && folder.State != "" && after.GetUnfinished() == "" && outcome.CutOff == "" {
			after.Pack, err = s.packObjects(ctx, v, shown, repo, after, command)
		}
		if err != nil {
			delete(s.git, repo.Path)
			outcome.Dropped = append(outcome.Dropped, Dropped{repo.Path, "its commits and branches were put back: " + err.Error()})
		} else if outcome.CutOff == "" {
			outcome.Git[repo.Path] = after
		}
	}
}

// stateOf returns how a git folder differs from the real repository, without its pack. Earlier is the draft's state before the command.
func (f *gitFolder) stateOf(refs gitview.Refs, repo *gitview.Repository, earlier *pb.GitState) *pb.GitState {
	if operation := refs.Unfinished(repo); operation != "" {
		state := cmp.Or(proto.CloneOf(earlier), new(pb.GitState))
		state.Unfinished = operation
		return state
	}
	// What the draft has moved already keeps its starting point, so that approval notices if the person has moved it too.
	from := map[string]string{}
	maps.Copy(from, f.Branches)
	for _, move := range earlier.GetMoves() {
		from[move.GetBranch()] = move.GetFrom()
	}
	state := &pb.GitState{HeadBefore: f.Head.Proto(), HeadAfter: refs.Head.Proto()}
	if !proto.Equal(earlier.GetHeadBefore(), earlier.GetHeadAfter()) {
		state.HeadBefore = earlier.GetHeadBefore()
	}
	branches := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(refs.Branches))
	slices.Sort(branches)
	for _, branch := range slices.Compact(branches) {
		if from[branch] != refs.Branches[branch] {
			state.Moves = append(state.Moves, &pb.BranchMove{Branch: branch, From: from[branch], To: refs.Branches[branch]})
		}
	}
	if stateKey(state) == "" {
		return nil
	}
	return state
}

func (s *Session) packObjects(ctx context.Context, v workspace.View, shown *shown, repo *gitview.Repository, state *pb.GitState, command Command) ([]byte, error) {
	if err := s.runGit(ctx, v, shown, repo, gitview.PackScript(state), command); err != nil {
		return nil, err
	}
	return gitview.ReadPack(s.gitDir(repo), maxPackBytes)
}
