package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
)

func TestServerFilesAsEditorsWriteThem(t *testing.T) {
	for content, want := range map[string]string{
		"\ufeff// ours\r\n{\"servers\": {\"a\": {\"command\": \"x\", \"args\": [\"y\",], \"env\": {\"N\": 3}},}} // end":  "map[a:{[x y] map[N:3]",
		`{"mcpServers": {"a": {"type": "http", "url": "https://example.com/mcp"}}}`:                                       "https://example.com/mcp",
		`{"mcpServers": {"e": {"command": "/bin/errand", "args": ["mcp"]}, "off": {"command": "x", "disabled": true}}}`:   "map[] []",
		`{"mcpServers": {"a": {"command": "x", "args": "y"}, "b": {"command": "z"}}}`:                                     `[z] map[]  map[] [] [] 0s   0}] [server "a" of .mcp.json is left out: args cannot be a JSON string`,
		`{"mcpServers": {"a": {"type": "sse", "url": "https://example.com/sse"}}}`:                                        "not SSE",
		`{"mcpServers": {"a": {"url": "https://example.com", "oauth": {"clientId": "id", "callbackPort": 8080}}}}`:        "id  8080}",
		`{"mcpServers": {"a": {"url": "https://example.com", "auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "${env:S}"}}}}`: "id ${env:S} 0}",
		`{"mcpServers": {"a": {"auth": "oauth", "url": "https://example.com"}}}`:                                          "https://example.com",
		`{"mcpServers": {"a": {"url": "https://example.com", "oauth": {"callbackPort": 80800}}}}`:                         "oauth.callbackport cannot be",
		`{"a": {"command": "x"}}`:          "has no servers",
		"{\n\"mcpServers\": sk-hunter2\n}": "not valid JSON: line 2",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, ".mcp.json"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		file, err := config.LoadServerFile(dir, ".mcp.json", t.TempDir())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(file.Servers, file.Problems)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s:\n got %s\nwant %s", content, got, want)
		}
	}
}

func TestTheUsersSettingsCompleteOrReplaceAWorkspacesClient(t *testing.T) {
	theirs := config.Server{URL: "https://example.com", ClientID: "team", ClientSecret: "shared", CallbackPort: 8080}
	for want, own := range map[string]config.Server{
		"team/shared/8080": {}, "me//8080": {ClientID: "me", ClientSecret: "mine"}, "me//9090": {ClientID: "me", CallbackPort: 9090},
	} {
		if got := theirs.With(own); fmt.Sprintf("%s/%s/%d", got.ClientID, got.ClientSecret, got.CallbackPort) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
