package sandbox_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/sandbox"
)

func TestAnEnvironmentOutlastsItsProcessAndIsItsConversationsAlone(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		first := r.lastingShell("one")
		first.expect("mkdir dist; echo built > dist/app; rm node_modules/pkg/2.js; echo t > /tmp/t; echo h > ~/h", "changed [] dropped []")
		first.session.Close()
		r.put("project/a.txt", "saved meanwhile\n")
		r.lastingShell("one").expect("cat dist/app node_modules/pkg/[23].js /tmp/t ~/h a.txt", "built\ndependency\nt\nh\nsaved meanwhile\nchanged [] dropped []")
		r.lastingShell("two").expect("cat dist/app /tmp/t ~/h", "!built", "!t\n", "No such file")
	})
}

func TestAForkStartsFromItsParentAndLeavesItAlone(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		parent := r.lastingShell("one")
		parent.expect("mkdir dist; echo built > dist/app; echo h > ~/h")
		fork := func() shell {
			child := parent
			child.session = parent.session.Fork(sandbox.New(r.options))
			r.Cleanup(child.session.Close)
			return child
		}
		fork().expect("cat dist/app ~/h; echo mine | tee dist/app > ~/h", "built\nh\nchanged [] dropped []")
		fork().expect("cat dist/app ~/h", "built\nh\n")
		parent.expect("cat dist/app ~/h", "built\nh\n")
	})
}

func TestAServerIsReachedSeesLaterEditsAndProposesNothing(t *testing.T) {
	need.Program(t, "python3")
	withAndWithoutOverlays(t, func(r *rig) {
		s := r.shell()
		listening := make(chan struct{})
		server, err := s.session.PrepareBackground(r.Context(), r.view, sandbox.Command{
			Line: "echo x > litter; exec python3 -u -m http.server 8000 --bind 127.0.0.1", Timeout: time.Minute,
			Live: saver(sync.OnceFunc(func() { close(listening) })),
		})
		must(r, err)
		ctx, stop := context.WithCancel(r.Context())
		var running sync.WaitGroup
		running.Go(func() { _, _ = server.Run(ctx) })
		defer running.Wait()
		defer stop()
		<-listening
		r.draft("a.txt", "edited\n")
		must(r, server.Show(r.view))

		browser := http.Client{Transport: &http.Transport{Dial: func(string, string) (net.Conn, error) { return server.Dial(8000) }}}
		response, err := browser.Get("http://preview/a.txt")
		must(r, err)
		defer response.Body.Close()
		if page, _ := io.ReadAll(response.Body); string(page) != "edited\n" || len(server.Ports()) != 1 {
			r.Errorf("the page is %q, and the ports are %v", page, server.Ports())
		}
		const connect = "exec 3<>/dev/tcp/127.0.0.1/8000 && echo reached; ls"
		s.expect(connect, "reached\na.txt\nchanged [] dropped []")
		r.shell().expect(connect, "!reached\n")
	})
}

func TestASandboxThatDoesNotHoldIsRefused(t *testing.T) {
	r := sandboxed(t)
	// It skips its options, runs the command and confines nothing.
	r.put("fake/bwrap", "#!/bin/sh\nwhile [ \"$1\" != /bin/sh ]; do shift; done; PATH=/usr/bin:/bin exec \"$@\"\n")
	r.env["PATH"] = r.home + "/fake:" + r.env["PATH"]
	_, err := r.shell().session.Run(t.Context(), r.view, sandbox.Command{Line: "echo x > a.txt", Timeout: time.Minute})
	if err == nil || !strings.Contains(err.Error(), "write outside its view") || !strings.Contains(err.Error(), "read a closed file") {
		t.Errorf("got %v", err)
	}
	if got := r.get("project/a.txt"); got != "alpha\n" {
		t.Errorf("the command ran, and wrote %q", got)
	}
}

func TestTheLeastRecentlyUsedEnvironmentsGoPastTheLimit(t *testing.T) {
	r := sandboxed(t)
	for _, key := range []string{"old", "new"} {
		s := r.lastingShell(key)
		s.expect("head -c 2000000 /dev/urandom > ~/" + key + ".bin")
		s.session.Close()
	}
	sandbox.Evict(r.temp, 3)
	left, _ := filepath.Glob(r.temp + "/*/home/*.bin")
	if len(left) != 1 || filepath.Base(left[0]) != "new.bin" {
		t.Errorf("left %q", left)
	}
	sandbox.Forget(r.temp, []string{"new"})
	if _, err := os.Stat(left[0]); err == nil {
		t.Error("a forgotten environment is still there")
	}
}
