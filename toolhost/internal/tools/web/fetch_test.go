package web

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/dial"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func content(kind, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = strings.Split(kind, "\n") // also when empty, which stops the server's own guess
		io.WriteString(w, body)
	}
}

func newClient(t *testing.T, cfg config.Web) *Client {
	t.Helper()
	client, err := New(cfg, func(name string) string { return map[string]string{"BRAVE_KEY": braveKey}[name] })
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func allowing(t *testing.T, server *httptest.Server) *Client {
	return newClient(t, config.Web{AllowHosts: []string{server.Listener.Addr().String()}})
}

func fetch(t *testing.T, handler http.HandlerFunc) (string, error) {
	server := serve(t, handler)
	text, err := allowing(t, server).Fetch(t.Context(), FetchArgs{URL: server.URL + "/docs/page"})
	return strings.ReplaceAll(text, server.URL, "SITE"), err
}

func expectWithinCaps(t *testing.T, text string) {
	t.Helper()
	lines := strings.Split(text, "\n")
	long := slices.ContainsFunc(lines, func(line string) bool { return utf8.RuneCountInString(line) > tool.MaxLineRunes })
	if len(text) > tool.MaxBytes || len(lines) > tool.MaxLines || long || !utf8.ValidString(text) {
		t.Errorf("%d bytes, %d lines, a long line: %v, valid: %v", len(text), len(lines), long, utf8.ValidString(text))
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestHTMLBecomesMarkdown(t *testing.T) {
	for _, c := range []struct{ html, want string }{
		{"<title>T</title><script>x()</script><nav>Menu</nav><h1>Guide</h1><footer>Legal</footer>", "Title: T\n\n# Guide"},
		{"<div>Cookies</div><main><p>Set max_steps in List&lt;T&gt; * 2.</p></main>", "Set max_steps in List<T> * 2."},
		{"<main></main><p>Outside</p>", "Outside"},
		{`<a href="../a">A</a> <a href="#b">B</a> <img src="data:image/png;base64,AAAA" alt="C">`, "[A](SITE/a) B C"},
		{`<base href="/v2/"><a href="a">A</a>`, "[A](SITE/v2/a)"},
		{"<pre><code class='language-go'>if a &lt; b {\n\t<span class='comment'>// x_y &amp;lt;</span>\n\n\n}</code></pre>", "```go\nif a < b {\n\t// x_y &lt;\n\n\n}\n```"},
		{"<table><tr><th>a<th>b<tr><td><code>x|y</code><td><ul><li>1<li>2</ul></table>", "| a | b |\n|---|---|\n| `x\\|y` | - 1<br>- 2 |"},
		{"<table><tr><td rowspan=2>a<td colspan=2>b<tr><td>c<td>d</table>", "| a | b |  |\n|---|---|---|\n|  | c | d |"},
		{"<table><tr><td>a<td>b<td><pre>x\n y</pre></table>", "a\n\nb\n\n```\nx\n y\n```"},
		{"<p>a\x1b\U000E0041b", "ab"},
	} {
		got, err := fetch(t, content("text/html; charset=utf-8", c.html))
		if err != nil || !strings.Contains(got, "Source: SITE/docs/page\n\n"+c.want+"\n</untrusted-") {
			t.Errorf("%s:\n got %s, %v\nwant %s", c.html, got, err, c.want)
		}
	}
}

func TestMarkdownStaysInProportion(t *testing.T) {
	for _, source := range []string{
		"<table><tr><td colspan=65000 rowspan=65000>a</table>" + strings.Repeat(" ", 200),
		strings.Repeat("<blockquote>", 300) + strings.Repeat("<p>text</p>", 100),
	} {
		if got, err := fetch(t, content("text/html", source)); err != nil || len(got) > 3*len(source) {
			t.Errorf("%d bytes gave %d, %v", len(source), len(got), err)
		}
	}
}

func TestCharsets(t *testing.T) {
	for _, c := range []struct{ kind, body, want string }{
		{"text/html; charset=iso-8859-1", "<p>caf\xe9", "café"},
		{"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b", "日本"},
		{"text/html", "<p>" + strings.Repeat("a ", 600) + "café", "café"},
		{"text/plain; charset=koi8-r", "\xcd\xc9\xd2", "мир"},
		{"text/plain", "\xff\xfe\xe9\x00", "\n\né\n"},
		{"text/plain; charset=utf-8", "caf\xe9", "caf\uFFFD"},
		{"application/json", `{"a": "<b>é"}`, `{"a": "<b>é"}`},
		{"application/octet-stream", "package main\r\n", "package main\n<"},
		{"", "<html><h1>Hi", "# Hi"},
		{"text/html", "<script>app()</script>", "JavaScript"},
	} {
		if got, err := fetch(t, content(c.kind, c.body)); err != nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.kind, got, err, c.want)
		}
	}
}

func TestPagingLosesNothing(t *testing.T) {
	next := regexp.MustCompile(`offset=(\d+)\.\]$`)
	inner := regexp.MustCompile(`(?s)Source: \S+\n\n(.*)\n</untrusted-`)
	var numbers strings.Builder
	for i := range 5000 {
		fmt.Fprintln(&numbers, i)
	}
	for _, body := range []string{numbers.String(), strings.Repeat("😀", 40_000), strings.Repeat("some words ", 12_000) + "end"} {
		server := serve(t, content("text/plain; charset=utf-8", body))
		client, args := allowing(t, server), FetchArgs{URL: server.URL}
		var all strings.Builder
		for {
			text, err := client.Fetch(t.Context(), args)
			if err != nil {
				t.Fatal(err)
			}
			expectWithinCaps(t, text)
			all.WriteString(inner.FindStringSubmatch(text)[1])
			more := next.FindStringSubmatch(text)
			if more == nil {
				break
			}
			args.Offset, _ = strconv.Atoi(more[1])
		}
		if args.Offset == 0 || strings.ReplaceAll(all.String(), "\n", "") != strings.ReplaceAll(body, "\n", "") {
			t.Errorf("%.20q: the parts do not add up to the page", body)
		}
		_, err := client.Fetch(t.Context(), FetchArgs{URL: server.URL, Offset: 1 << 30})
		expectError(t, err, "past the end")
	}
}

func TestAnEndlessPageIsCut(t *testing.T) {
	line := strings.Repeat("a", 1023) + "\n"
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Encoding", "gzip")
		for zipped := gzip.NewWriter(w); r.Context().Err() == nil; zipped.Flush() {
			io.WriteString(zipped, strings.Repeat(line, 100))
		}
	})
	got, err := allowing(t, server).Fetch(t.Context(), FetchArgs{URL: server.URL, Offset: maxBodySize / len(line)})
	if err != nil || !strings.Contains(got, "download limit of 5 MiB") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAStalledPageEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		cancel()
		<-r.Context().Done()
	})
	if _, err := allowing(t, server).Fetch(ctx, FetchArgs{URL: server.URL}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAPageCannotCloseItsMarker(t *testing.T) {
	closing := func(text string) string { return text[strings.LastIndex(text, "</untrusted-"):] }
	first := untrusted("text")
	second := untrusted("text\n" + closing(first) + "\nmore")
	if strings.Count(second, closing(second)) != 1 || first != untrusted("text") {
		t.Errorf("got %s", second)
	}
}

func TestFetchFailures(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"404 Not Found":          http.NotFound,
		`"application/pdf"`:      content("application/pdf", "%PDF-1.7"),
		"redirects more than 10": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) },
		"broke off":              func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
	} {
		_, err := fetch(t, handler)
		expectError(t, err, want)
	}
	for _, address := range []string{"", "example.test/a", "ftp://example.test/", "http://", "http://a b/"} {
		if _, err := parseAddress(address); err == nil {
			t.Errorf("%q is accepted", address)
		}
	}
}

func TestGuardDecisions(t *testing.T) {
	g, err := dial.NewGuard([]string{"Wiki.internal", "docs.internal:8080", "[fd00::1]:80"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		target, network, resolved string
		want                      bool
	}{
		{"a.test:8443", "tcp4", "93.184.216.34:8443", true},
		{"a.test:443", "tcp6", "[2606:2800:220:1::1]:443", true},
		{"a.test:80", "tcp4", "127.0.0.1:80", false},
		{"a.test:80", "tcp4", "0.0.0.0:80", false},
		{"a.test:80", "tcp4", "10.1.2.3:80", false},
		{"a.test:80", "tcp4", "100.64.0.1:80", false},
		{"a.test:80", "tcp4", "169.254.1.1:80", false},
		{"a.test:80", "tcp6", "[::1]:80", false},
		{"a.test:80", "tcp6", "[::ffff:10.0.0.1]:80", false},
		{"a.test:80", "tcp6", "[fe80::1%eth0]:80", false},
		{"WIKI.internal.:81", "tcp4", "10.1.2.3:81", true},
		{"sub.wiki.internal:80", "tcp4", "10.1.2.3:80", false},
		{"docs.internal:8080", "tcp4", "10.1.2.3:8080", true},
		{"docs.internal:80", "tcp4", "10.1.2.3:80", false},
		{"[fd00::1]:80", "tcp6", "[fd00::1]:80", true},
	} {
		if got := g.Permits(c.target, c.network, c.resolved); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestTheGuardHoldsDirectlyAndAfterARedirect(t *testing.T) {
	closed := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a server that is not allowed was reached") })
	open := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, closed.URL, http.StatusFound) })
	// Being the search server does not open it to web_fetch.
	client := newClient(t, config.Web{SearxngURL: closed.URL, AllowHosts: []string{open.Listener.Addr().String()}})
	for _, address := range []string{closed.URL, open.URL} {
		if _, err := client.Fetch(t.Context(), FetchArgs{URL: address}); !errors.Is(err, dial.ErrPrivate) {
			t.Errorf("got %v", err)
		}
	}
}
