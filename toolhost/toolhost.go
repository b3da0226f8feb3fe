// Package toolhost is the role that serves one workspace. It reads the workspace
// for runs, turns their edits into drafts, and holds the gate through which
// reviewed proposals reach the disk. It keeps nothing about a run that it cannot
// read again from the log, so it can restart at any time.
//
// The errand command wires it up. Programs use client.Client.
package toolhost

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools/web"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Config is what a process gives to a toolhost.
type Config struct {
	Bus *bus.Bus
	// Name is what tasks call the workspace, and Dir its folder.
	Name, Dir string
	// StateDir holds the workspace's lock, and what the user has trusted and allowed.
	StateDir string
	// User is the user's configuration, read from UserFile. UserDir holds their agents folder. Either path may be empty.
	User              *config.File
	UserFile, UserDir string
	Getenv            func(string) string
	// Ready is called once the toolhost serves.
	Ready func()
	Log   zerolog.Logger
}

type host struct {
	Config
	files   *workspace.Workspace
	gate    *gate.Gate
	web     *web.Client
	sandbox *sandbox.Runner
	grants  grants
	// fileSlots bounds the memory that file tools take, at up to 16 MiB a call.
	fileSlots chan struct{}
}

// Run serves the workspace until ctx ends.
func Run(ctx context.Context, config Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	closed := []string{config.StateDir}
	for _, path := range []string{config.UserFile, config.UserDir} {
		if path != "" {
			closed = append(closed, path)
		}
	}
	files, err := workspace.Open(config.Dir, closed...)
	if err != nil {
		return fmt.Errorf("open the workspace: %w", err)
	}
	defer files.Close()
	h := &host{
		Config: config, files: files, fileSlots: make(chan struct{}, 8*runtime.GOMAXPROCS(0)),
		sandbox: sandbox.New(sandbox.Options{Hidden: closed, Unsandboxed: config.User.UnsandboxedChecks, Getenv: config.Getenv}),
	}
	if h.web, err = web.New(config.User.Web, config.Getenv); err != nil {
		return err
	}
	if h.gate, err = gate.Open(ctx, config.Bus, config.Name, files, config.StateDir); err != nil {
		return err
	}
	machine, _ := os.Hostname() // without it, the folder alone tells toolhosts apart
	return config.Bus.Serve(ctx, bus.Service{
		Workspace: config.Name, Folder: machine + ":" + filepath.ToSlash(files.Dir()), Ready: config.Ready, Tool: h.call, Gate: h.decide,
	})
}

func (h *host) decide(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	policy := h.loadPolicy()
	if policy.broken != nil && request.GetPropose() == nil && request.GetConclude() == nil { // those two only keep finished work
		return &pb.GateResponse{Refusal: policy.broken.Error()}, nil
	}
	if request.GetDescribe() != nil {
		return &pb.GateResponse{Catalog: h.catalog(policy)}, nil
	}
	task := request.GetTask()
	rules := gate.Rules{
		Files: policy.files, Permit: policy.permit, NeedsPerson: policy.needsPerson,
		Grant: func(ctx context.Context, run string) (*pb.Grant, error) {
			access, err := h.access(ctx, task, run)
			return access.grant, err
		},
	}
	if required := policy.requiredChecks(); len(required) > 0 {
		rules.Check = func(ctx context.Context, proposals []*pb.Proposal) ([]*pb.Check, error) {
			return h.checkProposals(ctx, policy, required, proposals)
		}
	}
	response, err := h.gate.Decide(ctx, request, rules)
	for _, proposal := range response.GetProposals() {
		h.Log.Info().Str("task", task).Str("run", proposal.GetRun()).Str("proposal", proposal.GetId()).
			Str("path", proposal.GetPath()).Stringer("state", proposal.GetState()).Msg("proposal")
	}
	if approval := request.GetApprove(); err == nil && approval.GetAlways() && response.GetRefusal() == "" {
		err = h.allowAlways(approval, response.GetProposals())
	}
	return response, err
}
