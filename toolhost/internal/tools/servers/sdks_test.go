package servers_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/tools"
)

func TestServersOfTheOfficialSDKs(t *testing.T) {
	for name, command := range map[string]func(*testing.T) []string{"python": pythonServer, "typescript": typeScriptServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			line := command(t)
			t.Run("stdio", func(t *testing.T) {
				server := config.Server{Command: slices.Concat(line, []string{"stdio"}), Env: map[string]string{"NODE_PATH": os.Getenv("NODE_PATH")}}
				p := open(t, map[string]config.Server{"s": server})
				p.useSample(func() { p.expect(p.call("mcp__s__crash", "{}"), "gave no result") })
			})
			t.Run("http", func(t *testing.T) {
				address, restart := serveOverHTTP(t, line)
				open(t, map[string]config.Server{"s": {URL: address}}).useSample(restart)
			})
		})
	}
}

// pythonServer uses the interpreter beside the SDK's own command, as a virtual environment has it.
func pythonServer(t *testing.T) []string {
	python := filepath.Join(filepath.Dir(need.Program(t, "mcp")), "python")
	need.That(t, "version 2 of the Python SDK", exec.Command(python, "-c", "from importlib.metadata import version; assert version('mcp').startswith('2.')").Run())
	return []string{python, sample(t, "server.py")}
}

func typeScriptServer(t *testing.T) []string {
	node := need.Program(t, "node")
	need.That(t, "the TypeScript SDK and zod in NODE_PATH", exec.Command(node, "-e", "['@modelcontextprotocol/sdk/server/mcp.js', 'zod'].map(name => require.resolve(name))").Run())
	return []string{node, sample(t, "server.cjs")}
}

func sample(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// serveOverHTTP keeps the socket itself, so that a restarted server has the same address and requests wait for it.
func serveOverHTTP(t *testing.T, line []string) (address string, restart func()) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	stop := func() {}
	t.Cleanup(func() { stop(); socket.Close() })
	restart = func() {
		stop()
		server := exec.Command(line[0], line[1], "http")
		server.ExtraFiles, server.Stderr = []*os.File{socket}, t.Output()
		out, err := server.StdoutPipe()
		if err == nil {
			err = server.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		stop = sync.OnceFunc(func() { _ = server.Process.Kill(); _ = server.Wait() })
		if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
			t.Fatalf("the server did not start: %v", err)
		}
	}
	restart()
	return "http://" + listener.Addr().String() + "/mcp", restart
}

// useSample uses all that a server in testdata has, and restarts it halfway.
func (p pool) useSample(restart func()) {
	offer := p.Offer(p.Context(), p.entries)
	if len(offer.Tools) != 3 || len(offer.Warnings) > 0 {
		p.Fatalf("%d tools, and %q", len(offer.Tools), offer.Warnings)
	}
	shapes, picture := offer.Tools[0], offer.Tools[1]
	p.expect(shapes.Spec.GetDescription(), "Measure twice.")
	p.expect(shapes.Spec.GetSchema(), "!:true", "!:{}", `!"items":[`, "!prefixItems", "!$schema")
	for _, name := range []string{"either", "pair"} {
		p.expect(gjson.Get(shapes.Spec.GetSchema(), "properties."+name).Raw, `"string"`, `"integer"`)
	}
	const arguments = `{"anything": {"key": "any"}, "either": 7, "pair": ["é", 2], "tree": {"kind": "tree", "children": [{"kind": "tree"}]}}`
	p.expect(p.call("mcp__s__shapes", arguments), "any 7 é 2 1", "!result")
	if result, err := shapes.Handle(p.Context(), nil, `{"pair": 1}`); err != nil || !result.GetFailed() {
		p.Errorf("wrong arguments gave %v, %v", result, err)
	}

	restart()
	p.expect(p.call("mcp__s__shapes", arguments), "any 7 é 2 1")
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 40, 30))); err != nil {
		p.Fatal(err)
	}
	result, err := picture.Handle(p.Context(), &tools.Call{Blobs: discardedBlobs{}}, fmt.Sprintf(`{"png": %q}`, base64.StdEncoding.EncodeToString(file.Bytes())))
	if images := result.GetImages(); err != nil || len(images) != 1 || images[0].GetWidth() != 40 {
		p.Errorf("the picture came as %v, %v", result, err)
	}
}

type discardedBlobs struct{ tools.Blobs }

func (discardedBlobs) PutBlob(context.Context, string, []byte) (string, error) { return "hash", nil }
