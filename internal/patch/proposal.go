package patch

import (
	"context"
	"io/fs"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Blobs holds the contents that proposals name.
type Blobs interface {
	Blob(ctx context.Context, task, hash string) ([]byte, error)
}

// Of computes a proposal's diff from the contents that the gate would check and write, not from anyone's word.
func Of(ctx context.Context, blobs Blobs, proposal *pb.Proposal) ([]byte, error) {
	var sides [2]File
	for i, hash := range []string{proposal.GetBase(), proposal.GetHash()} {
		if hash == "" {
			continue
		}
		content, err := blobs.Blob(ctx, proposal.GetTask(), hash)
		if err != nil {
			return nil, err
		}
		sides[i] = File{Content: content, Exists: true}
	}
	return Unified(proposal.GetPath(), sides[0], sides[1], fs.FileMode(proposal.GetMode())), nil
}
