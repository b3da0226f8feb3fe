package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	return Load(write(t, filepath.Join(t.TempDir(), "config.toml"), text), true)
}

const everyKey = `model = "small"
allow = ["./docs/", "**/*_test.go"]
deny = ['app/\[id\]/**', 'secrets/']
unsandboxed_checks = true

[endpoints.local]
base_url = "http://models.example/v1"
api_key_env = "LOCAL_KEY"
api = "chat"
max_concurrency = 4

[models.small]
id = "tiny-1"
endpoint = "local"
context_window = 32_000
max_output_tokens = 100
reasoning_effort = "low"
input_price = 1
cached_input_price = 0
output_price = 2.5

[web]
enabled = false
searxng_url = "http://search.example"
allow_hosts = ["wiki.example:8080"]

[checks.test]
command = ["go", "test"]
required = true
timeout = "5m"
caches = ["~/.cache/go-build"]
env = { CGO_ENABLED = "0" }
`

func TestLoadReadsEveryKeyHoweverItWasSaved(t *testing.T) {
	want := &File{
		Model: "small", UnsandboxedChecks: true,
		Endpoints: map[string]Endpoint{"local": {"http://models.example/v1", "LOCAL_KEY", APIChat, 4, nil}},
		Models:    map[string]Model{"small": {"tiny-1", "local", 32000, 100, "low", new(1.0), new(0.0), nil, new(2.5), nil, ""}},
		Web:       Web{Enabled: new(false), SearxngURL: "http://search.example", AllowHosts: []string{"wiki.example:8080"}},
		Policy: Policy{
			Allow: []string{"docs/**", "**/*_test.go"}, Deny: []string{`app/\[id\]/**`, "secrets"},
			Checks: map[string]Check{"test": {
				Command: []string{"go", "test"}, Required: true, Timeout: Duration{5 * time.Minute},
				Caches: []string{"~/.cache/go-build"}, Env: map[string]string{"CGO_ENABLED": "0"},
			}},
		},
	}
	for name, text := range map[string]string{
		"clean":       everyKey,
		"Windows":     "\uFEFF" + strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"letter case": strings.NewReplacer("deny", "Deny", "[web]", "[WEB]", "base_url", "Base_URL").Replace(everyKey),
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLoadNamesTheLineAndTheFix(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"\nmodl = 'a'", ":2: modl is an unknown key: did you mean model?"},
		{"[endpoint.a]\nbase_url = 'x'", ":1: endpoint is an unknown key: did you mean endpoints?"},
		{"[web]\ncolour = 1", ":2: web.colour is an unknown key: the keys here are allow_hosts,"},
		{"[web]\ndeny = ['a']", ":2: web.deny is an unknown key here: move it above"},
		{"deny = ['a']\nDeny = ['b']", "set twice"},
		{"[models.'a.b']\n\ncontext_window = '8k'", `:3: models."a.b".context_window must be a whole number`},
		{"\nmodels.a = { input_price = -1 }", ":2: models.a.input_price must be finite and not negative"},
		{"[models.a]\noutput_price = nan", ":2: models.a.output_price must be finite"},
		{"[models.a]\nendpoint = 'b'", ":2: models.a.endpoint must be the NAME of an [endpoints.NAME]"},
		{"model = 'A'\n[models.a]\nid = 'x'", `:1: model differs from an alias only in letter case: write "a"`},
		{"\n[endpoints.a]\napi = 'chat'", ":2: endpoints.a.base_url must be an http"},
		{"[endpoints.a]\nbase_url = 'host:80/v1'", ":2: endpoints.a.base_url must be an http"},
		{"[endpoints.a]\nbase_url = 'http://h'\napi = 'x'", `:3: endpoints.a.api must be "chat", "responses" or "anthropic"`},
		{"[[checks]]\ncommand = ['a']", ":1: checks must be tables with names"},
		{"[checks.a]\ncommand = 'go test'", `:2: checks.a.command must be a list of arguments, such as ["go", "test"`},
		{"[checks.a]\ncommand = []", ":2: checks.a.command must name a program"},
		{"[checks.a]\ncommand = ['a']\ntimeout = 30", ":3: checks.a.timeout must be a duration"},
		{"[checks.a]\ncommand = ['a']\ntimeout = '-1s'", ":3: checks.a.timeout must be finite and not negative"},
		{"[checks.a]\ncommand = ['a']\nenv = {'A=B' = 'c'}", "not the name of an environment variable"},
		{"allow = 'a'", "allow must be a list of strings"},
		{"allow = ['a', 1]", "allow must be a list of strings"},
		{"deny = ['[a']", "not a glob"},
		{"deny = ['']", "not a glob"},
		{"deny = ['/etc/**']", "relative to the workspace"},
		{"deny = ['a/../../b']", "relative to the workspace"},
		{"deny = ['!a']", "cannot be negated"},
		{`deny = ['secrets\**']`, "separated by /"},
		{"deny = ['caf\xe9/**']", "not UTF-8"},
		{"[web]\nenabled = 'no'", ":2: web.enabled must be true or false"},
		{"[web]\nallow_hosts = ['http://a']", ":2: web.allow_hosts has a bad entry"},
		{"[web]\nsearxng_url = 'http://a'\nbrave_api_key_env = 'K'", "keep one"},
		{"\nmodel = “a”", ":2:9: not valid TOML: a curly quote"},
		{"model =\u00a0'a'", "a special space (U+00A0)"},
		{"model = 'a'\nmodel = 'b'", ":2:1: not valid TOML"},
		{"allow = [\n", "not valid TOML"},
		{"#" + strings.Repeat("a", maxFileSize), "limit of 1 MiB"},
	} {
		_, err := load(t, c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "config.toml:") {
			t.Errorf("%.80q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestLoadListsProblemsInTheFilesOrder(t *testing.T) {
	_, err := load(t, "zebra = 1\napple = 2\n")
	if lines := strings.Split(err.Error(), "\n"); len(lines) != 2 || !strings.Contains(lines[0], "zebra") || !strings.Contains(lines[1], "apple") {
		t.Errorf("got %v", err)
	}
}

func TestLoadNeverEchoesAKey(t *testing.T) {
	const secret = "Zq7xK2mPv9Lw4Tn8Rb3Yc6Hd1Fg5Js0A"
	for text, want := range map[string]string{
		"api_key = 'KEY'":                                           "api_key_env",
		"[endpoints.a]\napi_key = 'KEY'":                            "api_key_env",
		"[web]\nbrave_api_key = 'KEY'":                              "brave_api_key_env",
		"[endpoints.a]\nbase_url = 'http://h'\napi_key_env = 'KEY'": "not the key itself",
		"[endpoints.a]\nbase_url = 'ftp://user:KEY@h'":              "http or https",
		"[endpoints.a]\napi_key = KEY":                              "not valid TOML",
		"[endpoints.a]\napi_key = 'KEY'\n[oops":                     "not valid TOML",
	} {
		_, err := load(t, strings.ReplaceAll(text, "KEY", secret))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestLoadOfAMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "none.toml")
	if file, err := Load(path, false); err != nil || !reflect.DeepEqual(file, &File{}) {
		t.Errorf("optional: got %+v, %v", file, err)
	}
	if _, err := Load(path, true); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("required: got %v", err)
	}
}

func TestDir(t *testing.T) {
	for _, c := range []struct{ xdg, home, want string }{
		{"/x", "/h", "/x/errand"}, {"", "/h", "/h/.config/errand"}, {"relative", "/h", "/h/.config/errand"}, {"", "", ""},
	} {
		env := map[string]string{"XDG_CONFIG_HOME": c.xdg, "HOME": c.home}
		if got := Dir(func(name string) string { return env[name] }); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestParseHost(t *testing.T) {
	for entry, want := range map[string]Host{
		"Wiki.Example.": {"wiki.example", 0}, "a:80": {"a", 80}, "::1": {"::1", 0}, "[::1]": {"::1", 0}, "[0::1]:80": {"::1", 80},
		"": {}, "a:": {}, "a:0": {}, "a:70000": {}, "*.a": {}, "a/b": {}, "10.0.0.0/8": {}, "http://a": {},
	} {
		if got, err := ParseHost(entry); got != want || (err != nil) != (want == Host{}) {
			t.Errorf("%q: got %v, %v", entry, got, err)
		}
	}
}
