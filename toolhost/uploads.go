package toolhost

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/upload"
)

// uploads serves each copy of a person's folder as a folder of its own.
type uploads struct {
	*process
	running sync.WaitGroup
	// started has, by workspace, a function that returns once it is served.
	started sync.Map
}

func (p *process) uploadsFolder() string { return filepath.Join(p.StateDir, "uploads") }

func (p *process) serveUploads(ctx context.Context, ready func()) error {
	u := &uploads{process: p}
	defer u.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, name := range upload.Sweep(p.uploadsFolder()) { // their tasks go on while the laptops are closed
		u.running.Go(func() { _ = u.serve(ctx, name) }) // another toolhost may have it by now
	}
	return p.Bus.Serve(ctx, bus.Service{
		Workspace: bus.Uploads, Ready: ready, Tool: noTools,
		Gate: func(_ context.Context, sender bus.Sender, request *pb.GateRequest) (*pb.GateResponse, error) {
			name := request.GetUpload().GetWorkspace()
			if !bus.OwnsUpload(sender.User, name) {
				return refusal(ctx, errNotOwner)
			}
			return new(pb.GateResponse), u.serve(ctx, name)
		},
	})
}

func (u *uploads) serve(ctx context.Context, name string) error {
	wait, _ := u.started.LoadOrStore(name, sync.OnceValue(func() error {
		own := &process{Config: u.Config, serving: ctx, runner: u.runner, uploaded: true}
		own.Name, own.Dir = name, upload.Copy(filepath.Join(u.uploadsFolder(), name)).Files()
		outcome := make(chan error, 2)
		u.running.Go(func() {
			defer u.started.Delete(name)
			err := os.MkdirAll(own.Dir, 0o700)
			if err == nil {
				err = own.serveFolder(ctx, func() { outcome <- nil })
			}
			outcome <- cmp.Or(err, ctx.Err())
		})
		return <-outcome
	}))
	return wait.(func() error)()
}

// receive takes in a part of the person's folder.
func (p *process) receive(ctx context.Context, sent *pb.Upload) (*pb.GateResponse, error) {
	if !p.uploaded {
		return nil, errors.ErrUnsupported
	}
	missing, err := upload.Copy(filepath.Dir(p.Dir)).Receive(sent)
	if err != nil {
		return refusal(ctx, err)
	}
	return &pb.GateResponse{Missing: missing}, nil
}

var errNotOwner = errors.New("this workspace is somebody's own folder. Ask them")

// checkUploaded leaves the files to their owner, whatever the policy says of self-approval. Actions and access are still the cluster's to allow.
func (p *process) checkUploaded(ctx context.Context, a approval, sender bus.Sender, request *pb.GateRequest) error {
	user := sender.User
	if request.GetWriter() != 0 && !sender.Guest {
		if request.GetDescribe() == nil {
			return nil
		}
		submitted, err := p.Bus.Submitted(ctx, &pb.Job{Task: request.GetTask()})
		user = submitted.GetBy()
		if err != nil {
			return err
		}
	}
	switch {
	case !bus.OwnsUpload(user, p.Name):
		return errNotOwner
	case !writesFolder(request):
		return a.check(sender, request)
	case !request.GetHasFolder():
		return errors.New("its files are in a folder that was uploaded: decide with errand on that machine")
	}
	fold, err := taskstate.Read(ctx, p.Bus, request.GetTask(), bus.Proposals(request.GetTask()))
	if err == nil && slices.ContainsFunc(request.GetApprove().GetProposals(), func(id string) bool { return taskstate.IsAction(fold.Proposal(id)) }) {
		return a.check(sender, request)
	}
	return err
}

// writesFolder reports whether a person's request needs the files as they are now, and may change them.
func writesFolder(request *pb.GateRequest) bool {
	return request.GetApprove() != nil || request.GetUndo() != nil || request.GetRewind() != nil || request.GetAmend() != nil || request.GetMayApprove() != nil
}
