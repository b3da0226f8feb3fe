package gitview

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// This file is about the git folder that commands work in. They can write anything there, so it is read and written only through an os.Root.

const (
	packName = "errand.pack"
	// maxRefsBytes bounds a file of refs that is read.
	maxRefsBytes = 64 << 20
)

// Head is what is checked out. Its branch is empty if it is detached, and its commit if the branch has none yet.
type Head struct{ Branch, Commit string }

// Proto returns it as a message.
func (h Head) Proto() *pb.Head { return &pb.Head{Branch: h.Branch, Commit: h.Commit} }

func (h Head) file() []byte {
	if h.Branch == "" {
		return []byte(h.Commit + "\n")
	}
	return []byte("ref: refs/heads/" + h.Branch + "\n")
}

// Write makes a new git folder, which finds the repository's objects in these folders. With a state, it has that
// state's refs, and RestoreScript must be run in it.
func (repo *Repository) Write(dir string, objects []string, state *pb.GitState) (err error) {
	files, branches, head := maps.Clone(repo.files), maps.Clone(repo.Branches), repo.Head
	for _, move := range state.GetMoves() {
		branches[move.GetBranch()] = move.GetTo()
	}
	if after := state.GetHeadAfter(); !proto.Equal(after, state.GetHeadBefore()) {
		head = Head{after.GetBranch(), after.GetCommit()}
	}
	refs := slices.Clone(repo.otherRefs)
	for _, branch := range slices.Sorted(maps.Keys(branches)) {
		if branches[branch] != "" {
			refs = fmt.Appendf(refs, "%s refs/heads/%s\n", branches[branch], branch)
		}
	}
	files["HEAD"], files["packed-refs"], files["objects/info/alternates"] = head.file(), refs, []byte(strings.Join(objects, "\n")+"\n")
	if state != nil {
		files[packName] = state.GetPack()
	}
	for _, folder := range []string{"", "refs", "hooks", "info", "objects", "objects/info"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(dir, folder), 0o755))
	}
	for name, content := range files {
		mode := fs.FileMode(0o644)
		if path.Dir(name) == "hooks" {
			mode = 0o755
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, mode))
	}
	if files["index"] != nil { // git trusts only the entries that are older than the index
		err = errors.Join(err, os.Chtimes(dir+"/index", repo.indexed, repo.indexed))
	}
	return err
}

// RestoreScript returns the program that adds a state's objects to a new git folder, and takes its index to the state's HEAD.
func RestoreScript(state *pb.GitState) []string {
	const script = `git index-pack --stdin <"$(git rev-parse --git-dir)/` + packName + `" >/dev/null || exit
[ "$1" = "$2" ] || git read-tree -i -m "$1" "$2" 2>/dev/null || git read-tree "${2:---empty}"`
	return []string{"/bin/sh", "-c", script, "restore", state.GetHeadBefore().GetCommit(), state.GetHeadAfter().GetCommit()}
}

// PackScript returns the program that packs the objects of a state which the real repository lacks, for ReadPack.
func PackScript(state *pb.GitState) []string {
	const script = `printf '%s\n' "$@" | git pack-objects -q --revs --local --stdout >"$(git rev-parse --git-dir)/` + packName + `"`
	revisions := []string{state.GetHeadAfter().GetCommit(), "^" + state.GetHeadBefore().GetCommit()}
	for _, move := range state.GetMoves() {
		revisions = append(revisions, move.GetTo(), "^"+move.GetFrom())
	}
	return append([]string{"/bin/sh", "-c", script, "pack"}, slices.DeleteFunc(revisions, func(name string) bool { return name == "" || name == "^" })...)
}

// ReadPack returns what PackScript has made.
func ReadPack(dir string, limit int) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	pack, err := readRegular(root, packName, limit)
	if errors.Is(err, errTooLarge) {
		return nil, fmt.Errorf("the new commits hold more than %d MiB", limit>>20)
	}
	return pack, err
}

var errTooLarge = errors.New("it is too large, or no regular file")

func readRegular(root *os.Root, name string, limit int) ([]byte, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > int64(limit) {
		return nil, fmt.Errorf("%s: %w", name, errTooLarge)
	}
	return root.ReadFile(name)
}

// Refs is what a git folder's refs say.
type Refs struct {
	Branches map[string]string
	Head     Head
	// HasTags is set if a command has made a tag.
	HasTags   bool
	operation string
}

// operations are named by a file that exists while they are in progress. A stash's log goes with its last entry.
var operations = [][2]string{
	{"rebase-merge", "rebase"}, {"rebase-apply", "rebase"}, {"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"}, {"BISECT_START", "bisect"}, {"logs/refs/stash", "stash"},
}

// ReadRefs reads a folder of Write's without git, since that is done after every command.
func ReadRefs(dir string) (refs Refs, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return refs, err
	}
	defer root.Close()
	packed, _ := readRegular(root, "packed-refs", maxRefsBytes) // git may have removed it
	refs.Branches, _ = splitRefs(string(packed))
	_ = fs.WalkDir(root.FS(), "refs/heads", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(name, ".lock") {
			commit, _ := readRegular(root, name, 1000)
			refs.Branches[strings.TrimPrefix(name, "refs/heads/")] = strings.TrimSpace(string(commit))
		}
		return nil
	})
	tags, _ := fs.ReadDir(root.FS(), "refs/tags")
	refs.HasTags = len(tags) > 0
	for _, operation := range operations {
		if _, err := root.Lstat(operation[0]); err == nil {
			refs.operation = cmp.Or(refs.operation, operation[1])
		}
	}
	head, err := readRegular(root, "HEAD", 5000)
	refs.Head = parseHead(string(head), refs.Branches)
	return refs, err
}

// Unfinished names the operation that commands have begun and not ended, or is empty.
func (r Refs) Unfinished(own *Repository) string {
	switch {
	case r.operation == "merge" && own.files["MERGE_HEAD"] != nil: // the person's own
		return ""
	case r.operation == "" && r.Head.Branch == "" && own.Head.Branch != "":
		return "checkout of a detached HEAD"
	}
	return r.operation
}

// splitRefs takes lines of a commit and a ref, and returns the branches and the other lines.
func splitRefs(listed string) (branches map[string]string, others []byte) {
	branches = map[string]string{}
	for line := range strings.Lines(listed) {
		if commit, branch, found := strings.Cut(strings.TrimSpace(line), " refs/heads/"); found {
			branches[branch] = commit
		} else {
			others = append(others, line...)
		}
	}
	return branches, others
}

func parseHead(content string, branches map[string]string) Head {
	content = strings.TrimSpace(content)
	if branch, attached := strings.CutPrefix(content, "ref: refs/heads/"); attached {
		return Head{branch, branches[branch]}
	}
	return Head{Commit: content}
}
