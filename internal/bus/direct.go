package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// ownToolhost is one that serves on this very connection, so that a tool call need not go through the broker.
type ownToolhost struct {
	serving context.Context
	calls   *sync.RWMutex
	tool    func(context.Context, *pb.ToolRequest) (*pb.ToolResult, error)
}

// errNotDirect has a call sent over the bus after all, which waits for a toolhost that is busy or leaving.
var errNotDirect = errors.New("the call has to go over the bus")

// callDirectly behaves as a call over the bus does: neither side shares a message with the other, and a caller that leaves does not wait.
func (b *Bus) callDirectly(ctx context.Context, workspace string, request *pb.ToolRequest) (*pb.ToolResult, error) {
	found, _ := b.ownToolhosts.Load(workspace)
	own, served := found.(*ownToolhost)
	if !served || ctx.Err() != nil || !own.calls.TryRLock() {
		return nil, errNotDirect
	}
	var result *pb.ToolResult
	done, request := make(chan error, 1), proto.CloneOf(request)
	go func() {
		defer own.calls.RUnlock()
		var err error
		result, err = own.tool(own.serving, request)
		if err == nil {
			_, err = proto.Marshal(result) // a result that cannot be stored fails here, as it would on the bus
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil && (isBusy(err) || own.serving.Err() != nil) {
			return nil, errNotDirect
		} else if err != nil {
			return nil, fmt.Errorf("%w: %s", ErrToolhost, err.Error())
		}
		return proto.CloneOf(result), nil
	}
}

// isBusy also holds after a lapsed lease, when two toolhosts may have one checkout.
func isBusy(err error) bool { return errors.Is(err, ErrBusy) || errors.Is(err, ErrFenced) }
