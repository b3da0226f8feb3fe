// Package rig gives a test a whole errand: a real nats-server, the three roles
// and the real model client. Only the model is scripted, over HTTP.
package rig

import (
	"cmp"
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

// Name is the name of every rig's workspace.
const Name = "test"

// patience turns a hang into a failure. No test depends on its length.
const patience = 90 * time.Second

// Rig is one errand with its workspace, which starts with a.txt ("alpha") and b.txt ("beta").
type Rig struct {
	// Ctx ends with the test, or when it has hung.
	Ctx    context.Context
	Client *client.Client
	Bus    *bus.Bus
	Model  *scripted.Server
	// Workspace is the folder.
	Workspace string
	// These are read whenever a role starts.
	Config   *config.File
	StateDir string
	// Home holds the user's agents and skills, and ConfigDir their instructions. There are none by default.
	Home, ConfigDir string
	Slots           int
	Lease           time.Duration
	ModelURL        string
	// Repositories are the globs of those that the toolhost checks out, and Env is added to its environment.
	Repositories []string
	Env          map[string]string
	// Key shows which process made a model request.
	Key string

	t      testing.TB
	broker *server.Server
}

// New returns a rig with all three roles running. Each prepare is called before they start.
func New(t testing.TB, script scripted.Script, prepare ...func(*Rig)) *Rig {
	t.Helper()
	r := Idle(t, script, t.TempDir())
	for _, change := range prepare {
		change(r)
	}
	r.Start(r.Roles(r.Bus))
	return r
}

// Idle returns a rig on a store folder with no role running.
func Idle(t testing.TB, script scripted.Script, store string) *Rig {
	t.Helper()
	r := &Rig{
		t: t, Model: scripted.New(script), Workspace: t.TempDir(),
		Config: new(config.File), StateDir: t.TempDir(), Slots: 64, Lease: bus.DefaultLease, Key: "sk-test-key",
	}
	endpoint := httptest.NewServer(r.Model)
	r.ModelURL = endpoint.URL + "/v1"
	var err error
	r.broker, err = broker.Start(store)
	r.Must(err)
	var cancel context.CancelFunc
	r.Ctx, cancel = context.WithTimeout(t.Context(), patience)
	t.Cleanup(func() {
		cancel()
		endpoint.CloseClientConnections()
		endpoint.Close()
		r.broker.Shutdown()
		for _, fault := range r.Model.Faults() {
			t.Errorf("a provider would have refused a request: %s", fault)
		}
	})
	r.Bus = r.Connect(bus.Options{})
	r.Client = client.New(r.Bus)
	r.Put("a.txt", "alpha\n")
	r.Put("b.txt", "beta\n")
	return r
}

// Broker returns the server.
func (r *Rig) Broker() *server.Server { return r.broker }

// Connect opens another connection, as another process would. Without NATS options or a URL it goes to the rig's server.
func (r *Rig) Connect(options bus.Options) *bus.Bus {
	r.t.Helper()
	if options.URL == "" && options.NATS == nil {
		options.NATS = []nats.Option{nats.InProcessServer(r.broker)}
	}
	b, err := bus.Connect(r.Ctx, options)
	r.Must(err)
	r.t.Cleanup(b.Close)
	return b
}

// Roles returns all three roles on a connection.
func (r *Rig) Roles(b *bus.Bus) system.Roles {
	r.t.Helper()
	models, err := model.NewRegistry(model.Options{
		Config: r.Config, Default: scripted.Model, BaseURL: r.ModelURL, APIKey: r.Key, ContextWindow: 1_000_000,
		Concurrency: 2 * r.Slots, Retry: model.Retry{FirstDelay: time.Millisecond, MaxDelay: time.Millisecond},
	})
	r.Must(err)
	r.t.Cleanup(models.Close)
	log := zerolog.New(zerolog.NewTestWriter(r.t)).Level(zerolog.WarnLevel)
	host := &runner.Host{Bus: b, Models: models, Slots: r.Slots, Lease: r.Lease, Log: log}
	return system.Roles{
		Coordinator: host, Worker: new(*host), Pool: bus.DefaultPool,
		Toolhost: &toolhost.Config{
			Bus: b, Name: Name, Dir: r.Workspace, StateDir: r.StateDir, User: config.Fixed(r.Config),
			Home: r.Home, UserDir: r.ConfigDir, Log: log,
			Getenv:       func(name string) string { return cmp.Or(r.Env[name], os.Getenv(name)) },
			Repositories: toolhost.Repositories{Globs: r.Repositories, Slots: r.Slots, Lease: r.Lease},
		},
	}
}

// Start runs roles until the test ends.
func (r *Rig) Start(roles system.Roles) *system.System {
	r.t.Helper()
	running, err := system.Start(r.Ctx, roles)
	r.Must(err)
	r.t.Cleanup(func() {
		if err := running.Stop(); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
			r.t.Errorf("a role failed: %v", err)
		}
	})
	return running
}

// Task returns a task for the rig's workspace. An empty agent means the lead.
func (r *Rig) Task(agent, prompt string, allow ...string) *pb.Task {
	return &pb.Task{Workspace: Name, Agent: agent, Prompt: prompt, Allow: allow}
}

// Submit queues a task and returns its id.
func (r *Rig) Submit(task *pb.Task) string {
	r.t.Helper()
	id, err := r.Client.Submit(r.Ctx, task)
	r.Must(err)
	return id
}

// Wait returns a task's report once it has ended.
func (r *Rig) Wait(id string) *pb.Report {
	r.t.Helper()
	report, err := r.Client.Watch(r.Ctx, id, nil)
	r.Must(err)
	return report
}

// Run submits a task and waits for it.
func (r *Rig) Run(task *pb.Task) *pb.Report {
	r.t.Helper()
	return r.Wait(r.Submit(task))
}

var errHolds = errors.New("it holds")

// Until follows a task until its report satisfies holds, and returns that report.
func (r *Rig) Until(id string, holds func(*pb.Report) bool) *pb.Report {
	r.t.Helper()
	report, err := r.Client.Watch(r.Ctx, id, func(update *pb.Update) error {
		if holds(update.GetReport()) {
			return errHolds
		}
		return nil
	})
	if !errors.Is(err, errHolds) {
		r.t.Fatalf("the task never got there: %v\n%v", err, report)
	}
	return report
}

// Put writes a file of the workspace, as its user would.
func (r *Rig) Put(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.Workspace, name)
	r.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	r.Must(os.WriteFile(path, []byte(content), 0o644))
}

// Absent is what Get returns for a file that does not exist.
const Absent = "<absent>"

// Get returns a file of the workspace.
func (r *Rig) Get(name string) string {
	r.t.Helper()
	content, err := os.ReadFile(filepath.Join(r.Workspace, name))
	if errors.Is(err, os.ErrNotExist) {
		return Absent
	}
	r.Must(err)
	return string(content)
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
