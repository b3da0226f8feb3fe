package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Background lists a workspace's background commands that are running now. An empty workspace means every one.
func (c *Client) Background(ctx context.Context, workspace string) ([]*pb.Check, error) {
	running, err := c.bus.Background(ctx)
	running = slices.DeleteFunc(running, func(command *pb.Check) bool { return !in(workspace, command.GetWorkspace()) })
	slices.SortFunc(running, func(a, b *pb.Check) int { return a.GetStartedAt().AsTime().Compare(b.GetStartedAt().AsTime()) })
	return running, err
}

// markOrphans shows as stopped the background commands whose toolhost died without recording their end.
func (c *Client) markOrphans(ctx context.Context, executions []*pb.Check) error {
	if !slices.ContainsFunc(executions, isRunningInBackground) {
		return nil
	}
	running, err := c.bus.Background(ctx)
	for i, execution := range executions {
		if isRunningInBackground(execution) && !slices.ContainsFunc(running, func(other *pb.Check) bool { return other.GetId() == execution.GetId() }) {
			executions[i] = proto.CloneOf(execution)
			executions[i].State, executions[i].Ports = pb.CheckState_CHECK_STATE_STOPPED, nil
		}
	}
	return err
}

func isRunningInBackground(execution *pb.Check) bool {
	return isRunning(execution) && execution.GetBackground()
}

// Forward returns a loopback address that leads to a port of a background command, in the conversation of a task. It lasts until ctx ends.
func (c *Client) Forward(ctx context.Context, task string, port int) (string, error) {
	current, err := c.Report(ctx, task)
	if err != nil {
		return "", err
	}
	trial := tunnel{c.bus, current.GetConversation(), ids.Random()}
	if err := trial.open(ctx, port); err != nil {
		return "", errorf(ErrRefused, "port %d of %s cannot be reached: %v. See 'errand ps'", port, current.GetId(), err)
	}
	trial.close(ctx)
	// The same number if that is free, since pages often name their own port.
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", err
		}
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go tunnel{c.bus, current.GetConversation(), ids.Random()}.carry(ctx, conn.(*net.TCPConn), port)
		}
	}()
	return listener.Addr().String(), nil
}

// tunnel is one forwarded connection.
type tunnel struct {
	bus              *bus.Bus
	conversation, id string
}

func (t tunnel) send(ctx context.Context, request *pb.Tunnel) (*pb.Tunnel, error) {
	request.Connection = t.id
	reply, err := t.bus.Tunnel(ctx, t.conversation, request)
	if reason := reply.GetClose(); reason != "" {
		err = errors.New(reason)
	}
	return reply, err
}

func (t tunnel) open(ctx context.Context, port int) error {
	_, err := t.send(ctx, &pb.Tunnel{Operation: &pb.Tunnel_Open{Open: int32(port)}})
	return err
}

func (t tunnel) close(ctx context.Context) {
	_, _ = t.send(ctx, &pb.Tunnel{Operation: &pb.Tunnel_Close{}}) // the toolhost drops an abandoned one itself
}

func (t tunnel) carry(ctx context.Context, conn *net.TCPConn, port int) {
	defer conn.Close()
	if t.open(ctx, port) != nil {
		return
	}
	defer t.close(ctx)
	go func() {
		for buffer := make([]byte, 256<<10); ; {
			n, err := conn.Read(buffer)
			if n == 0 && err != nil {
				_, _ = t.send(ctx, &pb.Tunnel{Operation: &pb.Tunnel_End{End: true}}) // the other direction finds out for itself
				return
			}
			if _, err := t.send(ctx, &pb.Tunnel{Operation: &pb.Tunnel_Data{Data: buffer[:n]}}); err != nil {
				_ = conn.Close()
				return
			}
		}
	}()
	for {
		reply, err := t.send(ctx, &pb.Tunnel{Operation: &pb.Tunnel_Read{Read: true}})
		if err != nil || reply.GetEnd() {
			return
		}
		if _, err := conn.Write(reply.GetData()); err != nil {
			return
		}
	}
}
