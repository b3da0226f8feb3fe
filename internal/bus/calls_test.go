package bus_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// serve runs a toolhost whose gate answers with what it was asked to reject for.
func (s *store) serve() {
	b, ready := s.connect(), make(chan bool, 1)
	s.background(func(ctx context.Context) error {
		return b.Serve(ctx, bus.Service{
			Workspace: "workspace", Folder: "folder", Ready: func() { ready <- true },
			Tool: func(_ context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
				return nil, errors.New("no tools for " + request.GetRun())
			},
			Gate: func(_ context.Context, _ bus.Sender, request *pb.GateRequest) (*pb.GateResponse, error) {
				return &pb.GateResponse{Refusal: request.GetReject().GetReason()}, nil
			},
		})
	})
	next(s, ready)
}

func rejection(reason string) *pb.GateRequest {
	return &pb.GateRequest{Task: "task", Operation: &pb.GateRequest_Reject{Reject: &pb.Decision{Reason: reason}}}
}

func TestACallAndItsReplyMayBeLargerThanAMessage(t *testing.T) {
	s := newStore(t)
	s.serve()
	large := strings.Repeat("x", 3<<20)
	response, err := bus.Toolhost{Bus: s.connect(), Workspace: "workspace"}.Gate(s.ctx, rejection(large))
	s.must(err)
	equal(t, "the reply is whole", response.GetRefusal() == large, true)
}

func TestAToolhostsFailureReachesItsCaller(t *testing.T) {
	s := newStore(t)
	s.serve()
	for _, run := range []string{"run", ids.Lead("task")} {
		_, err := bus.Toolhost{Bus: s.connect(), Workspace: "workspace"}.Tool(s.ctx, &pb.ToolRequest{Task: "task", Run: run})
		if err == nil || !strings.Contains(err.Error(), "no tools for "+run) {
			t.Errorf("got %v", err)
		}
	}
}

func TestACallSaysThatItWaitsForAToolhostAndIsAnsweredWhenOneComes(t *testing.T) {
	s := newStore(t)
	var said string
	toolhost := bus.Toolhost{Bus: s.connect(), Workspace: "workspace", Waits: func(wait *pb.Notice) error {
		said = wait.GetText()
		s.serve()
		return nil
	}}
	response, err := toolhost.Gate(s.ctx, rejection("late"))
	s.must(err)
	equal(t, "the wait", said, "no toolhost serves workspace workspace")
	equal(t, "the reply", response.GetRefusal(), "late")
}

func TestACallWhoseToolhostIsOvertakenIsRepeated(t *testing.T) {
	s := newStore(t)
	var calls atomic.Int32
	s.background(func(ctx context.Context) error {
		return s.connect().Serve(ctx, bus.Service{Workspace: "workspace", Ready: func() {}, Gate: func(context.Context, bus.Sender, *pb.GateRequest) (*pb.GateResponse, error) {
			if calls.Add(1) == 1 {
				return nil, fmt.Errorf("record it: %w", bus.ErrFenced)
			}
			return &pb.GateResponse{Notice: "done"}, nil
		}})
	})
	response, err := bus.Toolhost{Bus: s.connect(), Workspace: "workspace"}.Gate(s.ctx, rejection("any"))
	s.must(err)
	equal(t, "the reply", response.GetNotice(), "done")
}
