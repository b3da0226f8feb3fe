// Package mcp offers errand to an editor or another agent as its pool of sub-agents, over the Model Context Protocol.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/internal/version"
	pb "github.com/errand/errand/proto/errand/v1"
)

const instructions = "errand runs coding sub-agents on this workspace. Start tasks, several at once if they are independent, then wait for each. " +
	"Trust a report's outcome over its answer: only DELIVERED means that the work was done. " +
	"Sub-agents do not write files. They make proposals, which you read and then accept or reject; beyond the user's allow-list only the user can approve one."

// session is one client's use of errand.
type session struct {
	client   *client.Client
	template *pb.Task
	// paging is the latest text that read_diff began.
	paging atomic.Pointer[pagedDiffs]

	mu sync.Mutex
	// read is how far the caller has read each diff, with no gap.
	read map[change]progress
	// asked has what each open question showed the person.
	asked map[string][]string
}

// Serve serves one client until it leaves or ctx ends, and then returns nil. The template
// gives the only workspace that the client reaches, and its tasks' model, limits and allow-list.
func Serve(ctx context.Context, client *client.Client, template *pb.Task, transport mcp.Transport) error {
	s := &session{client: client, template: template, read: map[change]progress{}, asked: map[string][]string{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "errand", Version: version.String()}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}, // the default claims logging and a changing list
	})
	s.addTools(server)
	server.AddReceivingMiddleware(endingWith(ctx), keepingAlive(heartbeat))
	if err := server.Run(ctx, transport); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve MCP: %w", err)
	}
	return nil
}

// endingWith cancels requests when the server ends. The SDK would wait for them, and a wait can last an hour.
func endingWith(serving context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(serving, cancel)()
			return next(ctx, method, request)
		}
	}
}

func (s *session) addTools(server *mcp.Server) {
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	directs := &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	decides := &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)}
	starts := &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)} // a lead may write to the allow-list and fetch pages

	add(server, "list_agents", reads, says(s.listAgents), "List the agents that start_task can name.")
	add(server, "start_task", starts, says(s.startTask),
		"Hand a task to a sub-agent and get its id. It sees nothing of your conversation, so give a complete brief. "+
			"Name an agent to run it alone and review its proposals yourself; otherwise a lead splits the work and reviews them.")
	add(server, "wait_task", reads, says(s.waitTask),
		"Wait for a task to end and get its report. If time runs out first you get the report so far, and the task goes on: call again.")
	add(server, "get_report", reads, says(s.getReport),
		"Get a task's report without waiting: its outcome, runs, proposals and answer. A run's id gives that run's answer.")
	add(server, "read_diff", reads, says(s.readDiff), "Read the diff of a proposal, or all those of a run or a task, with their check results.")
	add(server, "steer", directs, says(s.steer), "Tell a running agent something before its next step. A task's id means its lead, or its only run.")
	add(server, "stop", decides, says(s.stop), "Stop a task or one run. Edits so far are kept as proposals.")
	add(server, "accept_proposals", decides, says(s.accept),
		"Accept proposals whose whole diff you have read with read_diff. Those on the user's allow-list are written; the rest await the user's approval.")
	add(server, "reject_proposals", decides, says(s.reject), "Reject proposals for good.")
	add(server, "relay_question", directs, s.relayQuestion, "Show the user a task's question, or its request for access, and pass on their answer. Only the user can answer.")
	add(server, "request_approval", decides, s.requestApproval,
		"Show the user the diffs of proposals and ask whether to write them, all or none. Only the user can approve.")
}

type handler[Args any] func(context.Context, *mcp.CallToolRequest, Args) (*mcp.CallToolResult, error)

func add[Args any](server *mcp.Server, name string, annotations *mcp.ToolAnnotations, handle handler[Args], description string) {
	// A slice is otherwise "null or array", which some clients cannot fill in.
	list := &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "string"}}
	schema, err := jsonschema.For[Args](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[[]string](): list}})
	if err != nil {
		panic(err) // as AddTool does, for a type that has no schema
	}
	if schema.Properties == nil { // some clients refuse a schema without the key
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	offered := &mcp.Tool{Name: name, Description: description, Annotations: annotations, InputSchema: schema}
	mcp.AddTool(server, offered, func(ctx context.Context, call *mcp.CallToolRequest, args Args) (*mcp.CallToolResult, any, error) {
		result, err := handle(ctx, call, args)
		if err != nil {
			return nil, nil, errors.New(text.Clip(text.Visible(err.Error()), tool.MaxBytes))
		}
		return result, nil, nil
	})
}

// says adapts a tool whose result is text.
func says[Args any](say func(context.Context, *mcp.CallToolRequest, Args) (string, error)) handler[Args] {
	return func(ctx context.Context, call *mcp.CallToolRequest, args Args) (*mcp.CallToolResult, error) {
		said, err := say(ctx, call, args)
		return textResult(said), err
	}
}

// textResult is made visible because editors show results to people too.
func textResult(said string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text.Clip(text.Visible(said), tool.MaxBytes)}}}
}
