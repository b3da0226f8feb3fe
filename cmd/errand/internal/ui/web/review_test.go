package web

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func run(command string) scripted.Reply {
	return scripted.Call("shell", scripted.Args{"command": command})
}

func TestHunksAnEditACommentAndARewindOnThePage(t *testing.T) {
	b := newBrowser(t)
	var lines strings.Builder
	for i := range 30 {
		fmt.Fprintf(&lines, "line %d.\n", i)
	}
	r := rig.New(t, scripted.Steps(scripted.Together(edit("a.txt", "alpha", "agent"), edit("f.txt", "line 1.", "kept"), edit("f.txt", "line 28.", "unwanted")), done))
	r.Put("f.txt", lines.String())
	r.Put("a.txt", "alpha\r\n")
	b.open(serve(t, r), r.Run(r.Task("build", "Change them")).GetId())
	b.see(".overview", "2 changed")
	b.press("Edit a.txt")
	b.focus("dialog textarea")
	b.eval(`document.activeElement.value += "by hand\n"`)
	b.press("Save")
	b.see(".diff .added", "by hand")
	b.eval(`document.querySelectorAll(".diff input")[1].click(), ""`)
	b.see(".left-out", "unwanted")
	b.press("Approve all 2 files")
	b.see(".notices", "Wrote 2 files")
	if got := r.Get("a.txt") + r.Get("f.txt"); got != "agent\r\nby hand\r\n"+strings.Replace(lines.String(), "line 1.", "kept", 1) {
		t.Errorf("the files have %q", got)
	}

	b.focus(".docked textarea")
	b.write("Typed before a reload")
	b.do(chromedp.Reload())
	b.until(`document.querySelector(".docked textarea")?.value === "Typed before a reload"`)
	b.press("Rewind to before this")
	b.press("Rewind")
	b.until(`location.hash === "#/new" && document.querySelector("textarea")?.value === "Change them"`)
	if got := r.Get("a.txt") + r.Get("f.txt"); got != "alpha\r\n"+lines.String() {
		t.Errorf("after the rewind the files have %q", got)
	}
}

func TestALargeChangeShowsItsDeletionsAndItsConflict(t *testing.T) {
	need.Bubblewrap(t)
	b := newBrowser(t)
	r := rig.New(t, scripted.Steps(run("rm assets/*; sed -i s/old/new/ src/*; mv b.txt c.txt"), done))
	for i := range 40 {
		r.Put(fmt.Sprint("src/", i), "old\n1\n2\n3\n")
		r.Put(fmt.Sprint("assets/", i%12), fmt.Sprint("\x00", i))
	}
	r.Run(r.Task("build", "Sweep"))
	r.Put("src/7", "mine\n1\n2\n3\n")
	r.Put("src/8", "old\n1\n2\nmine\n")
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.press("Inbox")
	b.see(".count", "53")
	b.see(".overview .flagged", "deleted: assets/0")
	b.see(".file", "12 files: 12 deleted")
	b.press("Approve all 53 files")
	b.see(".overview .flagged", "conflict: src/7")
	b.see(".diff", "<<<<<<< yours")
	b.see(".diff .same", "mine") // the merge of src/8
	b.press("Take mine: src/7")
	b.press("Comment on src/8")
	b.write("Why?")
	b.press("Add")
	b.press("Approve all 52 files")
	b.see(".notices", "Deleted 12 files.")
	if got := r.Get("src/7") + r.Get("src/8") + r.Get("src/9") + r.Get("assets/0"); got != "mine\n1\n2\n3\nnew\n1\n2\nmine\nnew\n1\n2\n3\n"+rig.Absent {
		t.Errorf("the files have %q", got)
	}
}

func TestADialogThatIsWorkingSaysSoAndOutlastsAReload(t *testing.T) {
	need.Bubblewrap(t)
	b := newBrowser(t)
	signal := filepath.Join(t.TempDir(), "signal")
	r := rig.New(t, scripted.Steps(edit("a.txt", "alpha", "ALPHA"), done), func(r *rig.Rig) {
		r.Must(os.WriteFile(signal, []byte("go"), 0o600))
		r.Config.Checks = map[string]config.Check{"test": {Command: []string{"sh", "-c", "until [ -s " + signal + " ]; do sleep 0.05; done"}, Caches: []string{signal}, Required: true}}
	})
	id := r.Run(r.Task("build", "Shout")).GetId()
	r.Must(os.Truncate(signal, 0))
	r.Put("b.txt", "changed, so that the check runs again\n")
	b.open(serve(t, r), id)
	b.press("Always allow a.txt")
	b.press("Approve and always allow")
	b.see("dialog", "cannot be cancelled")
	b.do(chromedp.KeyEvent("\x1b"))
	b.see("dialog[open] [aria-disabled]", "Cancel")
	b.see(".check", "running")
	b.do(chromedp.Reload())
	r.Must(os.WriteFile(signal, []byte("go"), 0o600))
	b.see(".file .badge", "applied")
}

func TestOldTasksAreKnownWhole(t *testing.T) {
	b := newBrowser(t)
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if request.Prompt() == "An old change" {
			return scripted.Steps(edit("a.txt", "alpha", "ALPHA"), done)(ctx, request)
		}
		return scripted.Say("The reply is about pelicans.")
	})
	r.Run(r.Task("build", "An old change"))
	first, second := r.Run(r.Task("", "The first turn")), r.Task("", "The second turn")
	second.Continues = first.GetId()
	r.Run(second)
	for range listedTasks {
		r.Run(r.Task("nobody", "Another"))
	}
	site := serve(t, r)
	b.open(site, first.GetId())
	b.see("main a", "This conversation goes on: The second turn")
	if got := site.request("POST", "/api/submit", `{"prompt": "Fork", "continues": "`+first.GetId()+`"}`); got.status != http.StatusConflict {
		t.Errorf("a follow-up of an earlier turn gave %+v", got)
	}
	b.press("Inbox")
	b.see("h2", "An old change")
	b.focus("[type=search]")
	b.do(chromedp.KeyEvent("pelicans"))
	b.see(".tasks .match", "about pelicans")
	b.until(`document.querySelectorAll(".tasks a").length === 1`)
}

func TestAQuestionAPreviewAndAMessageAfterAnAnswer(t *testing.T) {
	need.Bubblewrap(t)
	need.Program(t, "python3")
	b := newBrowser(t)
	r := rig.New(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if strings.Contains(request.Heard(), "My comments") {
			return scripted.Say("The second answer.")
		}
		return scripted.Steps(
			scripted.Call("shell", scripted.Args{"command": "python3 -u -m http.server 8124 --bind 127.0.0.1", "background": true}),
			scripted.Call("ask_user", scripted.Args{"question": "Which word?", "options": []string{"Draft"}}),
			edit("a.txt", "alpha", "THE DRAFT"), scripted.Say("The first answer."))(ctx, request)
	})
	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.write("Serve")
	b.press("Start")
	b.see(".question", "Which word?")
	b.press("Draft")
	b.see(".diff", "THE DRAFT")
	b.press("Preview port 8124")
	b.see(".check a", "Open http://127.0.0.1:")
	b.tab(b.eval(`document.querySelector(".check a").href`)+"a.txt").see("body", "THE DRAFT")

	b.eval(`document.querySelector(".added td[title]").click(), ""`)
	b.write("Too loud")
	b.press("Add")
	b.press("Send 1 comment")
	b.see(".thread .prose", "The first answer.")
	b.see(".thread .said", "a.txt:1 `THE DRAFT`: Too loud")
	b.see(".panel.prose", "The second answer.")
}
