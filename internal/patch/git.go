package patch

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// IsGitPath reports whether a draft's entry is a repository's state, and no file.
func IsGitPath(name string) bool { return name == ".git" || strings.HasSuffix(name, "/.git") }

// LoadGitState returns the content of such an entry. No hash means the real repository's own state, which is nil.
func LoadGitState(ctx context.Context, blobs Blobs, owner, hash string) (*pb.GitState, error) {
	if hash == "" {
		return nil, nil
	}
	content, err := blobs.Blob(ctx, owner, hash)
	if err != nil {
		return nil, err
	}
	state := new(pb.GitState)
	return state, proto.Unmarshal(content, state)
}

// GitSummary says in a line each what becomes of the branches and of HEAD.
func GitSummary(change *pb.GitChange) (lines []string) {
	for _, move := range change.GetMoves() {
		switch {
		case move.GetFrom() == "":
			lines = append(lines, fmt.Sprintf("new branch %s at %.10s", move.GetBranch(), move.GetTo()))
		case move.GetTo() == "":
			lines = append(lines, fmt.Sprintf("deletes branch %s, which is at %.10s", move.GetBranch(), move.GetFrom()))
		default:
			lines = append(lines, fmt.Sprintf("moves %s from %.10s to %.10s", move.GetBranch(), move.GetFrom(), move.GetTo()))
		}
	}
	if before, after := change.GetHeadBefore(), change.GetHeadAfter(); before.GetBranch() != after.GetBranch() || after.GetBranch() == "" && before.GetCommit() != after.GetCommit() {
		lines = append(lines, "checks out "+cmp.Or(after.GetBranch(), after.GetCommit()))
	}
	if change.GetRewritesHistory() {
		lines = append(lines, "REWRITES HISTORY: a branch loses commits that it has now")
	}
	return lines
}

// DescribeGit writes a change and the log of its commits as comment lines, which git apply passes over.
func DescribeGit(change *pb.GitChange, log string) []byte {
	return commented([]byte(strings.TrimSpace(strings.Join(GitSummary(change), "\n") + "\n\n" + log)))
}
