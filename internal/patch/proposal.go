package patch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"

	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Blobs holds the contents that proposals name.
type Blobs interface {
	Blob(ctx context.Context, task, hash string) ([]byte, error)
}

// Change returns what a proposal does to its file.
func Change(proposal *pb.Proposal) *pb.FileChange {
	return &pb.FileChange{
		Path: proposal.GetPath(), Base: proposal.GetBase(), Hash: proposal.GetHash(), BaseMode: proposal.GetBaseMode(), Mode: proposal.GetNewMode(),
	}
}

// Load returns a task's stored content as a file with that mode. No hash means no file.
func Load(ctx context.Context, blobs Blobs, task, hash string, mode fs.FileMode) (File, error) {
	if hash == "" {
		return File{}, nil
	}
	content, err := blobs.Blob(ctx, task, hash)
	return File{Content: content, Mode: mode, Exists: true}, err
}

// Shown returns the two files that a proposal's diff is between. For the new half of a move, the first is at the old path.
func Shown(ctx context.Context, blobs Blobs, proposal *pb.Proposal) (before, after File, err error) {
	kept := fs.FileMode(proposal.GetMode()).Perm()
	before, err = Load(ctx, blobs, proposal.GetConversation(), cmp.Or(proposal.GetMovedBase(), proposal.GetBase()), FileMode(proposal.GetBaseMode(), kept))
	if err == nil {
		after, err = Load(ctx, blobs, proposal.GetConversation(), proposal.GetHash(), FileMode(proposal.GetNewMode(), kept))
	}
	if proposal.GetMovedFrom() != "" && proposal.GetNewMode() == 0 && proposal.GetBaseMode() != 0 {
		after.Mode &^= 0o022 // an ordinary file, as git writes it
	}
	return before, after, err
}

// Of computes a proposal's diff from the contents that the gate would check and write, not from anyone's word.
// Its paths are relative to the repository's root, as git apply needs them. A move is shown once, by its new half.
func Of(ctx context.Context, blobs Blobs, proposal *pb.Proposal) ([]byte, error) {
	return under(ctx, blobs, proposal, proposal.GetRepositoryPrefix())
}

// ForModel returns a proposal's diff as a model may read it: with secrets masked, no binary data, and the paths that its tools take.
func ForModel(ctx context.Context, blobs Blobs, proposal *pb.Proposal) ([]byte, error) {
	if hash := proposal.GetMaskedDiff(); hash != "" {
		return blobs.Blob(ctx, proposal.GetConversation(), hash)
	}
	diff, err := under(ctx, blobs, proposal, "")
	return []byte(secret.Mask(string(Readable(diff)))), err
}

func under(ctx context.Context, blobs Blobs, proposal *pb.Proposal, prefix string) ([]byte, error) {
	if action := proposal.GetAction(); action != nil {
		return describe(action), nil
	}
	if IsGitPath(proposal.GetPath()) {
		log, err := Load(ctx, blobs, proposal.GetConversation(), proposal.GetGit().GetLog(), 0)
		return DescribeGit(proposal.GetGit(), string(log.Content)), err
	}
	if proposal.GetMovedTo() != "" {
		return nil, nil
	}
	before, after, err := Shown(ctx, blobs, proposal)
	if err != nil {
		return nil, err
	}
	return Unified(path.Join(prefix, cmp.Or(proposal.GetMovedFrom(), proposal.GetPath())), path.Join(prefix, proposal.GetPath()), before, after), nil
}

// describe writes an action as comment lines, which git apply passes over.
func describe(action *pb.Action) []byte {
	var told bytes.Buffer
	told.WriteString("call " + action.GetTool() + " with ")
	if json.Indent(&told, []byte(action.GetArguments()), "", "  ") != nil {
		told.WriteString(action.GetArguments())
	}
	if result := action.GetResult(); result != "" {
		told.WriteString("\nIt returned:\n" + result)
	}
	return commented(told.Bytes())
}

func commented(text []byte) (lines []byte) {
	for line := range bytes.Lines(text) {
		lines = fmt.Appendf(lines, "# %s\n", bytes.TrimSuffix(line, []byte("\n")))
	}
	return lines
}
