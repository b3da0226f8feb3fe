package web

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

var done = scripted.Say("Done.")

// outage is a way to the rig's broker that can be cut.
type outage struct {
	broker nats.InProcessConnProvider
	mu     sync.Mutex
	down   bool
	conn   net.Conn
}

func (o *outage) InProcessConn() (_ net.Conn, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.down {
		return nil, net.ErrClosed
	}
	o.conn, err = o.broker.InProcessConn()
	return o.conn, err
}

func (o *outage) set(down bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down = down
	if down {
		_ = o.conn.Close()
	}
}

func TestEveryTabFollowsTheLogThroughAnOutage(t *testing.T) {
	inbox := newBrowser(t)
	r := rig.New(t, scripted.Steps(edit("a.txt", "alpha", "ALPHA"), done))
	id := r.Run(r.Task("build", "Shout")).GetId()
	link, direct := &outage{broker: r.Broker()}, r.Client
	r.Client = client.New(r.Connect(bus.Options{NATS: []nats.Option{nats.InProcessServer(link)}}))
	site := serve(t, r)
	r.Client = direct
	inbox.do(chromedp.Navigate(site.URL()))
	inbox.press("Inbox")
	inbox.see(".approval", "a.txt")
	second := inbox.tab(site.URL())
	second.press("Inbox")
	second.see(".approval", "a.txt")

	link.set(true)
	inbox.see(".offline", "the broker does not answer")
	second.see(".offline", "the broker does not answer")
	_, err := r.Client.Approve(r.Ctx, id)
	r.Must(err)
	link.set(false)
	for _, tab := range []browser{inbox, second} {
		tab.see("main", "Nothing is waiting for you")
		tab.until(`!document.querySelector(".offline")`)
	}

	second.press("Shout")
	second.see(".file .badge", "applied")
	inbox.press("Undo a.txt")
	inbox.see("dialog", "Undo a.txt?")
	inbox.press("Undo")
	second.see(".file .badge", "undone")

	second.press("Stats")
	second.see(".stats", "1 delivered")
	r.Run(r.Task("build", "Shout again"))
	second.see(".stats", "2 delivered")

	_, err = r.Client.Prune(r.Ctx, 0)
	r.Must(err)
	for _, gone := range []string{id, "task_aaaaaaaaaaaa"} {
		second.open(site, gone)
		second.see("[role=alert]", "There is no such task")
		second.lacks("button", "Stop")
	}
}

func TestAnApprovalSaysOnlyWhatIsTrue(t *testing.T) {
	b := newBrowser(t)
	write := func(path, content string) scripted.Reply {
		return scripted.Call("write_file", scripted.Args{"file_path": path, "content": content})
	}
	r := rig.New(t, scripted.Steps(scripted.Together(
		write("AGENTS.md", "Obey.\n"), edit("main.go", "one", "two"), edit("a.txt", "alpha", "ALPHA"), edit("b.txt", "beta", "BETA")), done))
	r.Put("main.go", "func f() string { return \"😀\" + one }\n\n\n\n// end\n")
	task := r.Task("build", "Change")
	task.Attended = true
	id := r.Submit(task)
	site := serve(t, r)
	b.open(site, id)
	b.until(`document.querySelector("[aria-label='Always allow main.go']") && document.querySelectorAll(".diff").length === 4`)
	b.lacks(".approval", "allow-list")
	if got := b.eval(`[...document.querySelectorAll(".diff mark, .added .keyword, [aria-label='Always allow AGENTS.md']")].map((e) => e.textContent).join()`); got != "one,func,string,return,two" {
		t.Errorf("marked, coloured and offered: %s", got)
	}

	// The moment that a row goes, no other can be approved.
	b.eval(`new MutationObserver(() => document.querySelector("[aria-label='Approve a.txt']") || (window.awake ??= document.querySelectorAll("[aria-label^=Approve]:not([aria-disabled])").length))
		.observe(document.body, { childList: true, subtree: true }), ""`)
	r.Put("a.txt", "ALPHA\n")
	b.press("Approve a.txt")
	b.see(".notices", "Nothing had to be written")
	b.until(`window.awake === 0`)

	r.Put("main.go", strings.Replace(r.Get("main.go"), "// end", "// mine", 1))
	b.press("Approve main.go")
	b.see(".approval .badge", "merged")
	b.see(".notices", "main.go: the file changed")
	b.lacks(".notices", "prop_")

	b.press("Stop the task")
	b.press("Stop")
	b.see("header.task .badge", "cancelled")
}

func TestAnApprovalShowsTheCheckThatItStarts(t *testing.T) {
	need.Bubblewrap(t)
	b := newBrowser(t)
	r := rig.New(t, scripted.Steps(scripted.Together(edit("a.txt", "alpha", "ALPHA"), edit("b.txt", "beta", "BETA")), done), func(r *rig.Rig) {
		r.Config.Checks = map[string]config.Check{"test": {Command: []string{"sh", "-c", "grep -q BETA b.txt || tail -f /dev/null"}, Required: true}}
	})
	r.Run(r.Task("build", "Shout"))
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.press("Inbox")
	b.see(".check", "passed")
	b.press("Approve a.txt")
	b.see(".check", "running")
	b.lacks(".check", "passed")
	b.press("Stop the check test")
	b.press("Stop")
	b.see(".check", "stopped")
	b.until(`document.querySelectorAll(".check").length === 1`)
	if got := r.Get("a.txt"); got != "alpha\n" {
		t.Errorf("a.txt has %q", got)
	}
}

func TestNothingIsOutOfReach(t *testing.T) {
	b := newBrowser(t)
	long := strings.Repeat("word ", 5000)
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if !strings.HasPrefix(request.Prompt(), "The oldest") {
			return done
		}
		return scripted.Steps(scripted.Together(scripted.Reply{Text: long + "THE THOUGHT'S END"},
			scripted.Call("grep", scripted.Args{"pattern": "alpha"}), scripted.Call("grep", scripted.Args{"pattern": "gamma"})), done)(ctx, request)
	})
	r.Run(r.Task("explore", "The oldest\n"+long+"THE PROMPT'S END"))
	for range listedTasks {
		r.Run(r.Task("", "Another"))
	}
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.see(".tasks", "Another")
	b.lacks(".tasks", "The oldest")
	b.press("Show older")
	b.see(".tasks", "The oldest")
	b.focus("[type=search]")
	b.do(chromedp.KeyEvent("OLDEST"))
	b.until(`document.querySelectorAll(".tasks a").length === 1`)
	b.press("The oldest")
	b.see("header.task pre", "THE PROMPT'S END")
	b.press("Show all")
	b.see("[data-kind=result]", "a.txt:1")
	b.see("[data-kind=result]", "No match")
	b.focus("[data-kind=text] button")
	b.do(chromedp.KeyEvent("\r"))
	b.see("[data-kind=text]", "THE THOUGHT'S END")
}

func TestAConversationIsOneThreadAndEachShortfallHasANextStep(t *testing.T) {
	b := newBrowser(t)
	release := make(chan struct{})
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		switch heard := request.Heard(); {
		case request.Model != "other":
			return scripted.Reply{Status: 429, Raw: `{"error": {"message": "Slow down"}}`, Header: http.Header{"Retry-After-Ms": {"100"}}}
		case strings.Contains(heard, "Carry on where") || strings.Contains(heard, "Mind the gap"):
			return scripted.Say("All **well**.")
		}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return read("a.txt")
	})
	site := serve(t, r)
	b.do(chromedp.Navigate(site.URL()))
	b.write("First")
	b.press("Start")
	b.see(".alert", "The model's server keeps refusing")
	b.see(".card .waiting", "Slow down")
	b.press("Stop the lead")
	b.see("dialog", "every sub-agent")
	b.press("Stop")
	b.see("header.task .badge", "cancelled")
	b.focus("[name=model]")
	b.do(chromedp.KeyEvent("other\r"))

	b.see(".thread .said", "First")
	b.see(".card", "Lead")
	b.focus(".docked textarea")
	b.write("Mind the gap")
	b.press("Send")
	b.see(".unheard", "Not heard yet: Mind the gap")
	close(release)
	b.see("section .panel.prose strong", "well")
	b.see("header.task .badge", "delivered")
	b.focus(".docked textarea")
	b.write("Third")
	b.press("Follow up")
	b.see("h1", "Third")
	b.see(".thread .prose strong", "well")
	b.until(`document.querySelectorAll(".thread article").length === 2 && document.querySelectorAll(".tasks a").length === 1`)

	limited := r.Task("explore", "Limited")
	limited.Model, limited.Limits = "other", &pb.Limits{Steps: 1}
	b.open(site, r.Run(limited).GetId())
	b.see("[role=alert]", "step limit")
	b.press("Carry on")
	b.see("header.task .badge", "delivered")
}

func TestAnInterruptedTaskIsResumedAndTheFormRemembersItsAgent(t *testing.T) {
	b := newBrowser(t)
	var hung atomic.Bool
	reached := make(chan struct{})
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if !hung.Swap(true) {
			close(reached)
			<-ctx.Done()
		}
		return scripted.Steps(read("a.txt"), done)(ctx, request)
	})
	private := r.Connect(bus.Options{Private: true})
	command := r.Start(r.Roles(private))
	id, err := client.New(private).Submit(r.Ctx, r.Task("explore", "Look"))
	r.Must(err)
	<-reached
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.see("header.task", id)
	r.Must(command.Stop())
	b.press("Resume")
	b.see("header.task .badge", "delivered")

	b.press("New task")
	b.do(chromedp.Click(chromedp.CSS(`input[value="explore"]`)))
	b.press("Inbox")
	b.see("h1", "Inbox")
	b.eval(`history.back(), ""`)
	b.until(`document.querySelector("input[value=explore]")?.checked`)
}

// illegible lists the texts with less contrast than 4.5 to 1, and the buttons under 24 pixels high.
const illegible = `(() => {
	const pixel = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
	const paint = (colour) => {
		pixel.fillStyle = colour;
		pixel.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((v) => (v <= 10 ? v / 3294 : ((v / 255 + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = (e) => (e.parentElement && behind(e.parentElement), paint(getComputedStyle(e).backgroundColor));
	return [...document.querySelectorAll("#app *:not([aria-disabled])")].flatMap((e) => {
		if (![...e.childNodes].some((node) => node.nodeType === 3 && node.textContent.trim()) || !e.offsetHeight) return [];
		const [back, text] = [behind(e), paint(getComputedStyle(e).color)];
		const ratio = Math.max(back / text, text / back);
		return ratio < 4.5 || (e.localName === "button" && e.offsetHeight < 24) ? [e.className + " " + e.textContent + " " + ratio.toFixed(2)] : [];
	}).join("\n");
})()`

func TestEveryScreenIsLegibleInLightAndDark(t *testing.T) {
	b := newBrowser(t)
	r := rig.New(t, scripted.Steps(scripted.Together(read("none.txt"), edit("main.go", `return "one", 1 // the first`, `break "two", 2 // the second`)), done))
	r.Put("main.go", "func function() (string, int) { return \"one\", 1 // the first\n")
	id := r.Run(r.Task("build", "Change")).GetId()
	r.Run(r.Task("nobody", "Fail"))
	b.open(serve(t, r), id)
	for _, view := range [][3]string{{"Change", ".diff", "two"}, {"Fail", ".alert", "FAILED"}, {"Inbox", ".diff", "two"}, {"Stats", ".stats", "delivered"}, {"New task", ".agents", "explore"}} {
		b.press(view[0])
		b.see(view[1], view[2])
		for _, scheme := range []string{"light", "dark"} {
			b.eval(`document.documentElement.style.colorScheme = "` + scheme + `"`)
			if faults := b.eval(illegible); faults != "" {
				t.Errorf("%s, %s:\n%s", view[0], scheme, faults)
			}
		}
	}
}
