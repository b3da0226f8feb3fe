// Package acp serves the Agent Client Protocol, through which an editor has a conversation with errand.
package acp

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/internal/version"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Open readies a folder for tasks, with the editor's MCP servers. It returns a task with the settings filled in.
type Open func(dir string, servers map[string]config.Server) (*client.Client, *pb.Task, error)

type agent struct {
	unsupported
	open Open
	// editor waits for the connection, which may deliver a request before it has been returned.
	editor   func() *sdk.AgentSideConnection
	sessions sync.Map
}

// Serve serves one editor until it leaves or ctx ends.
func Serve(ctx context.Context, open Open, from io.Reader, to io.Writer) {
	connected := make(chan *sdk.AgentSideConnection, 1)
	a := &agent{open: open, editor: sync.OnceValue(func() *sdk.AgentSideConnection { return <-connected })}
	connected <- sdk.NewAgentSideConnection(a, to, from)
	select {
	case <-a.editor().Done():
	case <-ctx.Done():
	}
}

func (a *agent) Initialize(context.Context, sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	return sdk.InitializeResponse{
		ProtocolVersion: 1, AgentInfo: &sdk.Implementation{Name: "errand", Version: version.String()}, AuthMethods: []sdk.AuthMethod{},
		AgentCapabilities: sdk.AgentCapabilities{LoadSession: true, PromptCapabilities: sdk.PromptCapabilities{Image: true, EmbeddedContext: true}},
	}, nil
}

// NewSession names the session after the conversation's first task, which is yet to be submitted.
func (a *agent) NewSession(_ context.Context, request sdk.NewSessionRequest) (sdk.NewSessionResponse, error) {
	id := sdk.SessionId(ids.NewTask())
	_, err := a.begin(id, request.Cwd, request.McpServers)
	return sdk.NewSessionResponse{SessionId: id}, withMessage(err)
}

func (a *agent) begin(id sdk.SessionId, dir string, given []sdk.McpServer) (s *session, err error) {
	if !filepath.IsAbs(dir) || !ids.Whole(string(id), ids.TaskPrefix) {
		return nil, sdk.NewInvalidParams("cwd must be an absolute path, and the session one of errand's")
	}
	servers := map[string]config.Server{}
	for _, each := range given {
		if local := each.Stdio; local != nil {
			server := config.Server{Command: append([]string{local.Command}, local.Args...), Env: map[string]string{}}
			for _, variable := range local.Env {
				server.Env[variable.Name] = variable.Value
			}
			servers[local.Name] = server
		}
	}
	s = &session{id: id, dir: dir, editor: a.editor()}
	s.client, s.template, err = a.open(dir, servers)
	if err == nil {
		a.sessions.Store(id, s)
	}
	return s, err
}

// LoadSession replays each turn's message and answer.
func (a *agent) LoadSession(ctx context.Context, request sdk.LoadSessionRequest) (response sdk.LoadSessionResponse, err error) {
	s, err := a.begin(request.SessionId, request.Cwd, request.McpServers)
	if err != nil {
		return response, withMessage(err)
	}
	const searched = 10_000
	list, err := s.client.Tasks(ctx, s.template.GetWorkspace(), searched)
	turns := slices.DeleteFunc(list.GetTasks(), func(task *pb.Report) bool { return task.GetConversation() != string(s.id) })
	slices.SortFunc(turns, func(a, b *pb.Report) int { return a.GetStartedAt().AsTime().Compare(b.GetStartedAt().AsTime()) })
	for _, turn := range turns {
		s.begun = true
		if !turn.GetRewound() {
			s.latest = turn.GetId()
			s.tell(ctx, sdk.UpdateUserMessageText(turn.GetPrompt()))
			s.tell(ctx, sdk.UpdateAgentMessageText(turn.GetAnswer()))
		}
	}
	return response, withMessage(err)
}

func (a *agent) Prompt(ctx context.Context, request sdk.PromptRequest) (sdk.PromptResponse, error) {
	found, known := a.sessions.Load(request.SessionId)
	if !known {
		return sdk.PromptResponse{}, sdk.NewInvalidParams("there is no such session")
	}
	ended, err := found.(*session).turn(ctx, request.Prompt)
	switch {
	case ctx.Err() != nil, errors.Is(err, errCancelled):
		return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
	case err == nil && ended.GetOutcome() == pb.Outcome_OUTCOME_FAILED: // no stop reason stands for a failure
		err = errors.New(report.WhyTask(ended))
	}
	return sdk.PromptResponse{StopReason: stopReasonOf(ended)}, withMessage(err)
}

func stopReasonOf(task *pb.Report) sdk.StopReason {
	if task.GetOutcome() == pb.Outcome_OUTCOME_CANCELLED {
		return sdk.StopReasonCancelled
	}
	if len(task.GetRuns()) == 0 {
		return sdk.StopReasonEndTurn
	}
	switch task.GetRuns()[0].GetStopReason() {
	case pb.StopReason_STOP_REASON_STEP_LIMIT:
		return sdk.StopReasonMaxTurnRequests
	case pb.StopReason_STOP_REASON_TOKEN_LIMIT, pb.StopReason_STOP_REASON_TRUNCATED:
		return sdk.StopReasonMaxTokens
	default:
		return sdk.StopReasonEndTurn
	}
}

// withMessage puts an error's words in its message, where the SDK would write only "Internal error".
func withMessage(err error) error {
	if _, coded := errors.AsType[*sdk.RequestError](err); coded || err == nil {
		return err
	}
	failure := sdk.NewInternalError(nil)
	failure.Message = text.Visible(err.Error())
	return failure
}

// Cancel has nothing to do, since the SDK ends the prompt's context.
func (a *agent) Cancel(context.Context, sdk.CancelNotification) error { return nil }
