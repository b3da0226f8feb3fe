package cluster

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// site is a server on the shipped configuration. The rig lends it a workspace and a model; its Bus and Client are a third person's.
type site struct {
	*rig.Rig
	t      *testing.T
	url    string
	secure []nats.Option
}

func password(user string) string { return user + "-secret" }

// shipped copies deploy/nats, less the comment marks before the lines that start with these words.
func shipped(t *testing.T, uncomment ...string) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../../deploy/nats")))
	files, err := filepath.Glob(filepath.Join(dir, "*.conf"))
	must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		for _, words := range uncomment {
			content = regexp.MustCompile(`(?m)^ *# (`+words+`)`).ReplaceAll(content, []byte("$1"))
		}
		// A third person, added as the file says.
		content = regexp.MustCompile(`(?m)^.*user: reviewer.*\n`).ReplaceAllFunc(content, func(line []byte) []byte {
			return append([]byte(strings.NewReplacer("reviewer", "colleague", "REVIEWER", "COLLEAGUE").Replace(string(line))), line...)
		})
		must(t, os.WriteFile(file, content, 0o600))
	}
	for _, user := range []string{"coordinator", "toolhost", "worker", "developer", "reviewer", "colleague", "observer", "admin", "route"} {
		t.Setenv("NATS_"+strings.ToUpper(user)+"_PASSWORD", password(user))
	}
	return dir
}

// serve changes only where the server listens.
func serve(t *testing.T, file string) *server.Server {
	t.Setenv("NATS_STORE", t.TempDir())
	options, err := server.ProcessConfigFile(file)
	must(t, err)
	options.Host, options.Port, options.HTTPPort, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, 0, true
	if options.Cluster.Port != 0 {
		options.Cluster.Host, options.Cluster.Port = options.Host, server.RANDOM_PORT
	}
	running, err := server.NewServer(options)
	must(t, err)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	if !running.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return running
}

// newSite has a coordinator and a toolhost. Tests start a worker, or play one.
func newSite(t *testing.T, script scripted.Script) *site {
	return siteAt(t, serve(t, filepath.Join(shipped(t), "server.conf")).ClientURL(), script)
}

func siteAt(t *testing.T, url string, script scripted.Script, secure ...nats.Option) *site {
	return (&site{rig.Idle(t, script, t.TempDir()), t, url, secure}).open()
}

// newTeam is a site with a worker too, whose toolhost has a policy and may check any repository out.
func newTeam(t *testing.T, script scripted.Script, policy config.Approval, prepare ...func(*rig.Rig)) *site {
	s := &site{rig.Idle(t, script, t.TempDir()), t, serve(t, filepath.Join(shipped(t), "server.conf")).ClientURL(), nil}
	s.Config.Approval, s.Repositories = policy, []string{remote.Any}
	for _, change := range prepare {
		change(s.Rig)
	}
	s.open().startWorker()
	return s
}

func (s *site) client(user string) *client.Client { return client.New(s.as(user)) }

// runAs submits a task as a user, and waits for it.
func (s *site) runAs(user string, task *pb.Task) *pb.Report {
	id, err := s.client(user).Submit(s.Ctx, task)
	must(s.t, err)
	return s.Wait(id)
}

func (s *site) open() *site {
	s.Start(system.Roles{Coordinator: s.Roles(s.as("coordinator")).Coordinator})
	s.Start(system.Roles{Toolhost: s.Roles(s.as("toolhost")).Toolhost})
	s.Bus = s.as("colleague")
	s.Client = client.New(s.Bus)
	return s
}

func (s *site) startWorker() {
	s.Start(system.Roles{Worker: s.Roles(s.as("worker")).Worker, Pool: bus.DefaultPool})
}

func (s *site) login(user string) []nats.Option {
	return append([]nats.Option{nats.UserInfo(user, password(user))}, s.secure...)
}

func (s *site) as(user string) *bus.Bus {
	return s.Connect(bus.Options{URL: s.url, NATS: s.login(user)})
}

// raw is a connection that keeps none of errand's rules.
func (s *site) raw(user string) *nats.Conn {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}) // tests ask for the last error
	conn, err := nats.Connect(s.url, append(s.login(user), quiet)...)
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	return conn
}

func (s *site) events(subject bus.Subject) (events []*pb.Event) {
	_, err := s.Bus.Read(s.Ctx, subject, 0, func(event *pb.Event) error {
		events = append(events, event)
		return nil
	})
	must(s.t, err)
	return events
}

func editOf(path, from, to string) scripted.Reply {
	return scripted.Call("edit_file", scripted.Args{"file_path": path, "old_string": from, "new_string": to})
}

// delegating has the lead send a build sub-agent to a.txt, and accept whatever it is shown.
func delegating(ctx context.Context, r *scripted.Request) scripted.Reply {
	proposal := regexp.MustCompile(`prop_\w+`).FindString(r.Heard())
	switch {
	case r.Prompt() == "shout":
		return scripted.Steps(editOf("a.txt", "alpha", "ALPHA"), scripted.Say("Done."))(ctx, r)
	case r.Step() == 0:
		return scripted.Call("spawn_agent", scripted.Args{"agent": "build", "description": "shout", "prompt": "shout", "scope": []string{"a.txt"}})
	case proposal != "" && len(r.Calls("accept_proposal")) == 0:
		return scripted.Call("accept_proposal", scripted.Args{"id": proposal})
	}
	return scripted.Say("Done.")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
