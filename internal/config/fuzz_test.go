package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/remote"
)

func FuzzACampaignFileIsUsableOrRefusedByName(f *testing.F) {
	f.Add("prompt = 'Bump it.'\nrepos = ['app', 'https://example.com/acme/lib']\nmax_cost = 1.5\nevery = '1h'\n[override.app]\nskip = true\n")
	f.Add("org = 'github/acme'\nmatch = 'service-*'\nconcurrency = 0\nallow_host = ['example.com:443']\n")
	f.Add("override = {'a.b' = {base = 1}}\nrepos = [[]]\ntimeout = -1\n")
	f.Add("[[override]]\nmax_cost = nan\n")
	name := filepath.Join(f.TempDir(), "campaign.toml")
	f.Fuzz(func(t *testing.T, source string) {
		if strings.Contains(source, "script_file") {
			t.Skip("it would read whatever file it names")
		}
		if err := os.WriteFile(name, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := LoadCampaign(name)
		if err != nil {
			if !strings.Contains(err.Error(), name) {
				t.Errorf("the refusal does not name the file: %v", err)
			}
			return
		}
		for _, repository := range file.Repos {
			if _, err := remote.Parse(repository); err != nil {
				t.Errorf("%q was let through: %v", repository, err)
			}
		}
		if file.Concurrency != nil && *file.Concurrency < 1 || file.MaxCost != nil && !(*file.MaxCost >= 0) || file.Org != nil && len(file.Repos) > 0 {
			t.Errorf("%v was let through", file.Flags())
		}
	})
}
