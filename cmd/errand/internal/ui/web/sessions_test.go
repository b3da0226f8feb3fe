package web

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/cluster"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/rig"
)

func TestEachPersonSignsInAndDecidesAsThemselves(t *testing.T) {
	b, dir := newBrowser(t), t.TempDir()
	edit := scripted.Call("edit_file", scripted.Args{"file_path": "a.txt", "old_string": "alpha", "new_string": "ALPHA"})
	r := rig.Idle(t, scripted.Steps(edit, scripted.Say("Done.")), t.TempDir())
	_, err := cluster.Init(dir, cluster.Options{Host: "127.0.0.1:4222"})
	r.Must(err)
	for _, name := range []string{"author", "reviewer"} {
		_, err := cluster.AddUser(dir, name, true)
		r.Must(err)
	}
	options := func() *server.Options {
		options, err := server.ProcessConfigFile(filepath.Join(dir, "nats.conf"))
		r.Must(err)
		options.Port, options.NoSigs = server.RANDOM_PORT, true
		return options
	}
	broker, err := server.NewServer(options())
	r.Must(err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	broker.ReadyForConnections(time.Minute)
	authority := nats.RootCAs(filepath.Join(dir, "ca.pem"))
	fileOf := func(name string) *config.File {
		file, err := config.Load(filepath.Join(dir, name+".toml"), true)
		r.Must(err)
		return file
	}
	as := func(name string) *bus.Bus {
		return r.Connect(bus.Options{URL: broker.ClientURL(), NATS: []nats.Option{authority, nats.UserInfo(name, fileOf(name).NATS.Password)}})
	}
	r.Config.Approval = fileOf("toolhost").Approval
	r.Start(r.Roles(as("toolhost")))
	r.Client = client.New(as("author"))
	task := r.Run(r.Task("build", "Shout."))

	page, err := ListenShared("127.0.0.1:0", Sharing{Connect: func(ctx context.Context, login ...nats.Option) (*client.Client, error) {
		return client.Connect(ctx, broker.ClientURL(), append(login, authority)...)
	}}, r.Task("", ""))
	r.Must(err)
	go func() { _ = page.Serve(r.Ctx) }()
	signIn := func(name string) {
		b.see(".sign-in", "Sign in to errand")
		b.do(chromedp.SetValue("[name=user]", name), chromedp.SetValue("[name=password]", fileOf(name).NATS.Password))
		b.press("Sign in")
	}
	b.do(chromedp.Navigate(page.URL() + "#/inbox"))
	signIn("toolhost")
	b.see(".sign-in .alert", "not the name and password of a person")
	signIn("author")
	b.do(chromedp.WaitVisible(".approval")) // the page loads afresh
	b.see(".approval", "Ask reviewer")
	b.press("Sign out")
	b.do(chromedp.WaitVisible(".sign-in"))
	signIn("reviewer")
	b.do(chromedp.WaitVisible(".approval"))
	b.see(".approval", "It can be approved by reviewer")
	b.press("Approve a.txt")
	b.see("main", "Written lately")
	b.see("main", "by reviewer")
	if r.Get("a.txt") != "ALPHA\n" || task.GetSubmittedBy() != "author" {
		t.Errorf("a.txt holds %q after %v", r.Get("a.txt"), task)
	}

	r.Must(cluster.RemoveUser(dir, "reviewer"))
	r.Must(broker.ReloadOptions(options()))
	b.see(".sign-in", "Sign in to errand")
}
