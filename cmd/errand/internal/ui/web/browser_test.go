package web

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/errand/errand/test/need"

	"github.com/chromedp/chromedp"
)

// browser is a tab of a real Chromium. Anything thrown in it, or refused by the page's policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	path := need.Program(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start with one
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, stopBrowser := chromedp.NewContext(allocator)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message := range messages {
			if message.IsException() || message.Source == "security" {
				t.Errorf("the console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		stopBrowser()
		stopAllocator()
		<-done
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a JavaScript condition.
func (b browser) until(condition string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+condition+")")); err != nil {
		page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v; the page says:\n%s", condition, err, page)
	}
}

// see waits for an element that holds the text.
func (b browser) see(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some((element) => element.textContent.includes(%q))", selector, text))
}

// press uses the keyboard on the button or link with that name, once it is enabled.
func (b browser) press(name string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button:not([aria-disabled])")]
		.some((control) => (control.ariaLabel ?? control.textContent).startsWith(%q) && (control.focus(), true))`, name))
	b.do(chromedp.KeyEvent("\r"))
}

// write types into whatever has the focus, once that is a text field.
func (b browser) write(text string) {
	b.t.Helper()
	b.until(`document.activeElement.localName === "textarea"`)
	b.do(chromedp.KeyEvent(text))
}

// tab opens another window of the same browser.
func (b browser) tab(url string) browser {
	b.t.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx)
	b.t.Cleanup(cancel)
	other := browser{b.t, ctx}
	other.do(chromedp.Navigate(url))
	return other
}

// lacks fails if an element holds the text now.
func (b browser) lacks(selector, text string) {
	b.t.Helper()
	if b.eval(fmt.Sprintf("String([...document.querySelectorAll(%q)].some((element) => element.textContent.includes(%q)))", selector, text)) != "false" {
		b.t.Errorf("%s holds %q; the page says:\n%s", selector, text, b.eval("document.body.innerText"))
	}
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](expression))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// open goes to a task's view.
func (b browser) open(s site, task string) {
	b.t.Helper()
	b.do(chromedp.Navigate(s.URL()))
	b.see("nav", "Inbox")
	b.until(`location.hash.startsWith("#/")`)
	b.eval(fmt.Sprintf("location.hash = %q", "#/task/"+task))
}

func (b browser) focus(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))", selector))
}
