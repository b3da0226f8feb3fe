package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACampaignsFile(t *testing.T) {
	load := func(content string) (*Campaign, error) {
		name := filepath.Join(t.TempDir(), "bump.toml")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return LoadCampaign(name)
	}
	file, err := load("\ufeffOrg = \"github/acme\"\r\nscript = '''\r\none\r\ntwo'''\r\n\r\nevery = \"24h\"\r\nmax_cost = 5\r\n[override.\"acme/app\"]\r\nskip = true\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if flags := file.Flags(); len(flags) != 4 || flags["script"] != "one\ntwo" || flags["every"] != "24h0m0s" || flags["max-cost"] != "5" || !file.Overrides["acme/app"].Skip {
		t.Errorf("%v, %v", flags, file.Overrides)
	}
	for content, want := range map[string]string{
		"\nscrept = 'x'":                                  ":2: scrept is an unknown key: did you mean script?",
		"\n\nconcurrency = 0":                             ":3: concurrency must be at least 1",
		"script_file = 'gone.sh'":                         ":1: script_file cannot be read",
		"repos = ['https://a.test/b/c']\n[override.typo]": ":2: override.typo names no repository",
		"[override.app]\ntitle = 'x'":                     ":2: override.app.title cannot differ by repository",
	} {
		if _, err := load(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", content, err)
		}
	}
}
