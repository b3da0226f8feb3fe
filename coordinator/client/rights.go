package client

import (
	"context"
	"errors"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Rights are what a toolhost's policy lets this client's user do with one task's work.
type Rights struct {
	// Approve covers undoing and publishing too. Always is for [Client.ApproveAlways].
	Approve, Always bool
	// Explanation says who may approve, if not everybody may.
	Explanation string
}

// MayApprove asks a task's toolhost, and decides nothing.
func (c *Client) MayApprove(ctx context.Context, id string) (Rights, error) {
	task, err := c.Report(ctx, id)
	if err != nil {
		return Rights{}, err
	}
	workspace, request := task.GetWorkspace(), &pb.GateRequest{Task: task.GetId()}
	if bus.IsCheckout(workspace) {
		workspace = bus.Repositories
	}
	request.Operation = &pb.GateRequest_MayApprove{MayApprove: &pb.MayApprove{}}
	response, err := c.gate(ctx, workspace, request)
	if errors.Is(err, ErrRefused) {
		return Rights{Explanation: "You cannot approve it: " + err.Error() + "."}, nil
	}
	return Rights{Approve: err == nil, Always: response.GetMayAllowAlways(), Explanation: response.GetNotice()}, err
}

// Folders keeps the folders of this machine in step with their uploads. The errand command provides it.
type Folders interface {
	// Send brings a workspace up to date, if it is the upload of a folder here.
	Send(ctx context.Context, workspace string) error
	// Finish makes the writes to such a folder that an interrupted command left owing, and reports whether there were any.
	Finish(ctx context.Context, workspace string) (bool, error)
	// Decide has ask carry a request out and, for such a workspace, writes the result to the folder.
	Decide(ctx context.Context, workspace string, request *pb.GateRequest, ask func() (*pb.GateResponse, error)) (*pb.GateResponse, error)
}

// UseFolders is called before the client is used.
func (c *Client) UseFolders(folders Folders) { c.folders = folders }
