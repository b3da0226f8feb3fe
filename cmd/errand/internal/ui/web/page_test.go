package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func read(path string) scripted.Reply {
	return scripted.Call("read_file", scripted.Args{"file_path": path})
}

// paced plays replies in turn, and holds each after the first until the test sends on next.
func paced(next <-chan struct{}, replies ...scripted.Reply) scripted.Script {
	return func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			select {
			case <-next:
			case <-ctx.Done():
			}
		}
		return scripted.Steps(replies...)(ctx, r)
	}
}

func TestPageFromSubmitToUndo(t *testing.T) {
	b := newBrowser(t)
	var fetched atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	defer elsewhere.Close()
	hostile := `<img src="` + elsewhere.URL + `" onerror="window.obeyed=1"><script>window.obeyed=1</script>`
	next := make(chan struct{})
	r := rig.New(t, paced(next,
		scripted.Together(scripted.Reply{Thinking: hostile}, read("a.txt")),
		scripted.Together(edit("a.txt", "alpha", hostile+"\u202e"), edit("b.txt", "beta", "BETA")),
		scripted.Say("**Done** "+hostile+" ![x]("+elsewhere.URL+") [y](javascript:window.obeyed=1)")))

	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.write("Change <b>both</b>")
	b.until(`!location.href.includes("token")`)
	b.do(chromedp.Click(chromedp.CSS(`input[value="build"]`)))
	b.press("Start")
	b.see("h1", "Change <b>both</b>")
	b.see(".card.live", "read_file a.txt")
	b.see(".card.live", hostile)

	close(next)
	b.see(".diff .added.marked", hostile+`\u{202e}`)
	b.see(".prose strong", "Done")
	b.see(".prose", hostile)
	b.see(".figures", "unknown")
	b.until(`!document.querySelector("main :is(img, script, h1 b, [href^=javascript])") && !window.obeyed`)
	if r.Get("a.txt") != "alpha\n" || fetched.Load() > 0 {
		t.Fatalf("before approval a.txt has %q, and %d requests went elsewhere", r.Get("a.txt"), fetched.Load())
	}

	b.press("Approve all 2 files")
	b.see("header.task .badge", "delivered")
	if a, b := r.Get("a.txt"), r.Get("b.txt"); a != hostile+"\u202e\n" || b != "BETA\n" {
		t.Fatalf("after approval the files have %q and %q", a, b)
	}

	b.press("Undo b.txt")
	b.press("Undo")
	b.see(".file .badge", "undone")
	if got := r.Get("b.txt"); got != "beta\n" {
		t.Errorf("after the undo b.txt has %q", got)
	}
}

func TestPageKeepsTypingAndCatchesUp(t *testing.T) {
	b := newBrowser(t)
	next := make(chan struct{}, 1)
	r := rig.New(t, paced(next, read("a.txt"), read("b.txt"), scripted.Call("glob", scripted.Args{"pattern": "*.txt"}), scripted.Say("done")))
	site := serve(t, r)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: site.listener.Addr().String()})
	tunnel := httptest.NewServer(proxy)
	defer tunnel.Close()
	defer tunnel.CloseClientConnections()
	id := r.Submit(r.Task("explore", "Look around"))

	b.do(chromedp.Navigate(tunnel.URL + "/#token=" + site.token))
	b.see(".card", "read_file a.txt")
	b.press("Steer “Look around”")
	b.write("Mind ")
	next <- struct{}{}
	b.see(".card", "read_file b.txt")
	b.write("the gap")
	b.press("Send")
	b.until(`document.activeElement.ariaLabel === "Steer “Look around”"`)

	tunnel.CloseClientConnections()
	next <- struct{}{}
	b.see(".card [data-kind=steered]", "Mind the gap")
	b.press("Show all")
	b.until(`document.querySelectorAll(".card.unfolded [data-kind=call]").length === 3`)

	b.press("Stop the task")
	b.press("Stop")
	b.see("header.task .badge", "cancelled")
	r.Wait(id)
}

func TestPageInboxShortfallsAndFollowUp(t *testing.T) {
	b := newBrowser(t)
	long := scripted.Call("write_file", scripted.Args{"file_path": "long.txt", "content": strings.Repeat("line\n", 500) + "the last\n"})
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if request.Prompt() == "Do nothing" {
			return scripted.Say("All done!")
		}
		return scripted.Steps(scripted.Together(long, edit("a.txt", "alpha", "ALPHA")), scripted.Say("done"))(ctx, request)
	})
	written := r.Run(r.Task("build", "Write"))
	for range 3 {
		r.Run(r.Task("build", "Do nothing"))
	}

	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.press("Inbox")
	b.press("Reject a.txt")
	b.write("too loud")
	b.press("Reject")
	b.until(`!document.querySelector("dialog") && document.querySelector("[aria-label='Approve long.txt']").ariaDisabled`)
	b.press("Show more")
	b.see(".diff", "the last")
	b.press("Always allow long.txt")
	b.press("Approve and always allow")
	b.see("main", "Nothing is waiting for you")
	if r.Get("a.txt") != "alpha\n" || !strings.HasSuffix(r.Get("long.txt"), "the last\n") {
		t.Errorf("the files have %q and %.20q", r.Get("a.txt"), r.Get("long.txt"))
	}
	if after := r.Wait(written.GetId()); !strings.Contains(after.String(), "too loud") {
		t.Errorf("the reason is lost: %v", after)
	}

	b.press("Stats")
	b.see(".alert", "3 of the last 4 runs of build")
	b.see(".stats", "3 empty")

	b.press("Do nothing")
	b.see("[role=alert]", "EMPTY: this task did not deliver")
	b.see(".figures", "100%")
	b.do(chromedp.Focus(chromedp.CSS("textarea")))
	b.write("Try again")
	b.press("Follow up")
	b.see("h1", "Try again")
	b.see("header.task .badge", "empty")
	requests := r.Model.Requests()
	if heard := requests[len(requests)-1].Heard(); !strings.Contains(heard, "Do nothing") || !strings.Contains(heard, "Try again") {
		t.Errorf("the follow-up heard %q", heard)
	}
}

func TestACommandsChangeToManyFilesIsOneApproval(t *testing.T) {
	need.Bubblewrap(t)
	b := newBrowser(t)
	command := `seq 3000; mkdir gen; for i in $(seq 200); do echo $i > gen/$i; done; mv b.txt c.txt; printf '\0' > logo; chmod +x a.txt`
	r := rig.New(t, scripted.Steps(scripted.Call("shell", scripted.Args{"command": command}), scripted.Say("Done.")))
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.write("Generate")
	b.press("Start")
	b.see(".approval .file", "200 files")
	b.press("Show files")
	for _, kind := range []string{"moved from b.txt", "binary", "mode 755"} {
		b.see(".approval .file", kind)
	}
	b.do(chromedp.Click(chromedp.CSS("details.check summary")))
	b.press("Show all of it")
	b.see("details.check pre", "\n17\n18\n")
	b.press("Approve all 203 files")
	b.see("header.task .badge", "delivered")
	if got := r.Get("gen/200") + r.Get("b.txt") + r.Get("c.txt"); got != "200\n"+rig.Absent+"beta\n" {
		t.Errorf("the files have %q", got)
	}
}
