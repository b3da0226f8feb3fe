package main

import (
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	natstest "github.com/nats-io/nats-server/v2/test"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/coordinator"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/worker"
)

// All three roles start as an outside program would start them.
func TestAToolOfItsOwnProposesAChange(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker := natstest.RunServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true})
	defer broker.Shutdown()
	model := httptest.NewServer(scripted.New(scripted.Steps(scripted.Call("format_go", scripted.Args{"path": "a.go"}), scripted.Say("Done."))))
	defer model.Close()
	t.Setenv("OPENAI_BASE_URL", model.URL+"/v1")
	t.Setenv("OPENAI_API_KEY", "sk-test")
	url, dir, state := broker.ClientURL(), t.TempDir(), t.TempDir()
	file := filepath.Join(dir, "a.go")
	must(os.WriteFile(file, []byte("package   a"), 0o644))
	errand, err := client.Connect(t.Context(), url)
	must(err)
	defer errand.Close()

	serving, stop := context.WithCancel(t.Context())
	roles, ctx := errgroup.WithContext(serving)
	defer func() { stop(); must(roles.Wait()) }()
	roles.Go(func() error { return serve(ctx, url, dir, state) })
	roles.Go(func() error { return worker.Serve(ctx, worker.Options{Server: url, Model: scripted.Model}) })
	roles.Go(func() error { return coordinator.Serve(ctx, coordinator.Options{Server: url, Model: scripted.Model}) })

	id, err := errand.Submit(ctx, &pb.Task{Workspace: "example", Agent: "build", Prompt: "Format it."})
	must(err)
	_, err = errand.Watch(ctx, id, nil)
	must(err)
	if content, _ := os.ReadFile(file); string(content) != "package   a" {
		t.Fatalf("before approval the file is %q", content)
	}
	_, err = errand.Approve(ctx, id)
	must(err)
	if content, _ := os.ReadFile(file); string(content) != "package a\n" {
		t.Errorf("after approval the file is %q", content)
	}
}
