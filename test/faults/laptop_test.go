//go:build faults && linux

package faults

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

// laptop runs errand with no cluster. Its state folder and its workspace are on one disk.
type laptop struct {
	*disk
	program, state, workspace string
	env                       []string
	broker                    *process
}

func newLaptop(t *testing.T, programs, modelURL, trackerURL string) *laptop {
	home, d := t.TempDir(), newDisk(t)
	l := &laptop{disk: d, program: filepath.Join(programs, "errand"), state: filepath.Join(d.dir, "state"), workspace: filepath.Join(d.dir, "workspace")}
	l.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "ERRAND_MODEL=" + scripted.Model, "OPENAI_BASE_URL=" + modelURL, "OPENAI_API_KEY=made-up-key"}
	config := filepath.Join(home, ".config", "errand", "config.toml")
	must(t, os.MkdirAll(filepath.Dir(config), 0o700))
	must(t, os.WriteFile(config, fmt.Appendf(nil, "[mcp.tracker]\nurl = %q\n", trackerURL), 0o600))
	log, err := os.Create(filepath.Join(home, "broker.log"))
	must(t, err)
	l.broker = &process{name: "broker", log: log, command: []string{l.program, "broker", "--state-dir=" + l.state}}
	t.Cleanup(func() { _, _ = l.broker.kill(), log.Close() }) // a failure has said what is wrong
	return l
}

// boot starts the broker before any command can, since one that a command starts is detached, and could not be killed with the power.
func (l *laptop) boot(ctx context.Context) {
	must(l.t, l.broker.start())
	for pause(ctx, 10*time.Millisecond) && !bytes.Contains(l.broker.lastWords(), []byte("errand: ")) { // how it words the error that ends it
		if conn, err := l.Dial("", ""); err == nil {
			conn.Close()
			return
		}
	}
	if *logs != "" {
		must(l.t, os.CopyFS(filepath.Join(*logs, "jetstream"), os.DirFS(filepath.Join(l.state, "jetstream"))))
	}
	l.t.Fatalf("the broker did not start:\n%s", l.broker.lastWords())
}

// reinstall boots with an empty state folder.
func (l *laptop) reinstall(ctx context.Context) {
	must(l.t, l.broker.kill())
	must(l.t, os.RemoveAll(l.state))
	l.sync()
	l.boot(ctx)
}

// Dial implements nats.CustomDialer.
func (l *laptop) Dial(_, _ string) (net.Conn, error) {
	return net.Dial("unix", filepath.Join(l.state, "run", "broker.sock"))
}

// fillLog leaves some room in the log's newest block, so that the server soon closes it unsynced and begins another.
func (l *laptop) fillLog(ctx context.Context, room int) {
	const blockBytes, eventBytes = 8 << 20, 400 << 10
	b, err := bus.Connect(ctx, bus.Options{NATS: l.options(), Embedded: true})
	must(l.t, err)
	defer b.Close()
	for {
		blocks, _ := filepath.Glob(filepath.Join(l.state, "jetstream/$G/streams", bus.LogStream, "msgs/*.blk")) // the pattern is sound
		newest, err := os.Stat(slices.MaxFunc(blocks, func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) }))
		must(l.t, err)
		size := min(eventBytes, blockBytes-room-int(newest.Size()))
		if size <= 0 {
			l.sync()
			return
		}
		must(l.t, b.Post(ctx, bus.Inbox("filler", "run"), &pb.Event{Kind: &pb.Event_Steer{Steer: &pb.Steer{Text: strings.Repeat("x", size)}}}))
	}
}

func (l *laptop) options() []nats.Option {
	return []nats.Option{nats.SetCustomDialer(l), nats.SkipHostLookup()}
}

// errand runs a command, which is killed when ctx ends.
func (l *laptop) errand(ctx context.Context, args ...string) error {
	command := exec.CommandContext(ctx, l.program, append(args, "--state-dir="+l.state)...)
	command.Dir, command.Env = l.workspace, l.env
	const awaitsApproval = 4
	if output, err := command.CombinedOutput(); err != nil && command.ProcessState.ExitCode() != awaitsApproval {
		return fmt.Errorf("errand %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// task returns the one with a prompt, or nil if the store has none.
func (l *laptop) task(ctx context.Context, prompt string) (*pb.Report, error) {
	c, err := client.Connect(ctx, nats.DefaultURL, l.options()...)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	list, err := c.Tasks(ctx, "", 1)
	for _, task := range list.GetTasks() {
		if task.GetPrompt() == prompt {
			return c.Report(ctx, task.GetId())
		}
	}
	return nil, err
}
