package gate

import (
	"context"
	"errors"
	"io/fs"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate/merge"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// version is a file with the hash of its content, which is empty if there is no file.
type version struct {
	workspace.File
	hash string
}

func versionOf(file workspace.File) version {
	if !file.Exists {
		return version{}
	}
	return version{file, bus.Hash(file.Content)}
}

// sameContent reports whether two versions differ at most in their permissions.
func (v version) sameContent(other version) bool {
	return v.hash == other.hash && v.IsLink() == other.IsLink()
}

func (v version) equal(other version) bool { return v.hash == other.hash && v.Mode == other.Mode }

// hashOnly is a version whose content has not been fetched.
func hashOnly(hash string, mode fs.FileMode) version {
	if hash == "" {
		return version{}
	}
	return version{workspace.File{Mode: mode, Exists: true}, hash}
}

// sidesOfChange returns a change's two sides. Kept is the mode of a side for which it names none.
func sidesOfChange(change *pb.FileChange, kept uint32) (base, next version) {
	otherwise := fs.FileMode(kept).Perm()
	return hashOnly(change.GetBase(), patch.FileMode(change.GetBaseMode(), otherwise)), hashOnly(change.GetHash(), patch.FileMode(change.GetMode(), otherwise))
}

func sidesOf(proposal *pb.Proposal) (base, next version) {
	return sidesOfChange(patch.Change(proposal), proposal.GetMode())
}

// setSides is the reverse of sidesOf.
func setSides(proposal *pb.Proposal, base, next version) {
	proposal.Base, proposal.Hash = base.hash, next.hash
	proposal.BaseMode, proposal.NewMode = patch.Modes(base.File, next.File)
	if base.Exists && !base.IsLink() {
		proposal.Mode = uint32(base.Mode)
	}
}

// fetch loads the contents of versions that have only their hashes. Owner is the task or the conversation that stores them.
func fetch(ctx context.Context, b *bus.Bus, owner string, versions ...*version) (err error) {
	for _, v := range versions {
		if v.Content == nil && err == nil {
			v.File, err = patch.Load(ctx, b, owner, v.hash, v.Mode)
		}
	}
	return err
}

// withPermissions returns next as it would be written over current, which is like base: only the permissions that it changes are changed.
func withPermissions(base, current, next version) version {
	if base.Exists && current.Exists && next.Exists && !base.IsLink() && !current.IsLink() && !next.IsLink() {
		next.Mode = current.Mode&^(base.Mode&^next.Mode) | next.Mode&^base.Mode
	}
	return next
}

// combine returns current with the change from base to next made to it, or a refusal that says what clashes.
func combine(ctx context.Context, base, current, next version) (version, error) {
	switch {
	case current.sameContent(base), current.sameContent(next):
		if !base.Exists && current.Exists {
			return current, nil
		}
		return withPermissions(base, current, next), nil
	case !current.Exists:
		return version{}, refuse("the file has been deleted")
	case !base.Exists:
		return version{}, refuse("the file has been created meanwhile, with other content")
	case !next.Exists:
		return version{}, refuse("the file has changed, and deleting it would lose that")
	case base.IsLink(), current.IsLink(), next.IsLink():
		return version{}, refuse("the path has changed, and a link cannot be merged")
	}
	content, err := merge.Three(ctx, base.Content, current.Content, next.Content)
	if clash, clashed := errors.AsType[*merge.Conflict](err); clashed {
		return version{}, clashRefusal{clash}
	}
	if len(content) > workspace.MaxFileBytes {
		return version{}, refuse("the merged file would be over %d MiB", workspace.MaxFileBytes>>20)
	}
	return versionOf(workspace.File{Content: content, Mode: withPermissions(base, current, next).Mode, Exists: true}), err
}

// clashRefusal is a refusal that also carries the merge with its conflict markers.
type clashRefusal struct{ *merge.Conflict }

func (c clashRefusal) Unwrap() []error { return []error{refusal(c.Error()), c.Conflict} }
