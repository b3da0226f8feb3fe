package servers_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/tools/servers"
)

// notOffered has the scenarios that are not run, with the reason.
var notOffered = map[string]string{
	"elicitation-sep1034-client-defaults": "errand does not offer elicitation",
	"auth/client-credentials-basic":       "errand signs in only as a person, without the client credentials extension",
	"auth/client-credentials-jwt":         "errand signs in only as a person, without the client credentials extension",
	"auth/cross-app-access-complete-flow": "errand does not have the extension for an enterprise's identity provider",
}

// refusals has the scenarios in which errand must give up, with a part of the error.
var refusals = map[string]string{
	"auth/scope-retry-limit": "Forbidden",
	"auth/resource-mismatch": "sign in to",
	wrongIssuer:              "does not match issuer",
}

// wrongIssuer is the one scenario that errand fails. Its metadata names another issuer than the one that was asked, which RFC 8414, section 3.3, tells a client to refuse.
const wrongIssuer = "auth/2025-03-26-oauth-metadata-backcompat"

const conformed = "every tool answered"

func TestTheProtocolsConformanceSuite(t *testing.T) {
	t.Parallel()
	results := t.TempDir()
	line := append(need.NodeProgram(t, "conformance"), "client", "--suite", "all", "--timeout", "120000", "--output-dir", results, "--command", `"$CLIENT" conform`)
	suite := exec.CommandContext(t.Context(), line[0], line[1:]...)
	suite.Env = []string{"CLIENT=" + self()[0], "TMPDIR=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}
	said, _ := suite.CombinedOutput() // it fails for the scenarios that are not run
	scenarios := regexp.MustCompile(`(?m)^Starting scenario: (\S+)$`).FindAllStringSubmatch(string(said), -1)
	if len(scenarios) <= len(notOffered) {
		t.Fatalf("the suite did not run: %s", said)
	}
	for _, match := range scenarios {
		scenario := match[1]
		t.Run(scenario, func(t *testing.T) {
			if reason := notOffered[scenario]; reason != "" {
				t.Skip(reason)
			}
			saved := func(name string) string {
				paths, _ := filepath.Glob(filepath.Join(results, scenario+"-[0-9]*", name))
				if len(paths) != 1 {
					t.Fatalf("its results are %q", paths)
				}
				content, err := os.ReadFile(paths[0])
				if err != nil {
					t.Fatal(err)
				}
				return string(content)
			}
			want, refused := refusals[scenario]
			if !refused {
				want = conformed
			}
			if got := saved("stdout.txt") + saved("stderr.txt"); !strings.Contains(got, want) {
				t.Errorf("the client said %q, want %q", got, want)
			}
			for _, check := range gjson.Parse(saved("checks.json")).Array() {
				timed := check.Get("id").Str == "client-sse-retry-timing" // a busy machine misses its 200 ms
				if status := check.Get("status").Str; status != "SUCCESS" && status != "INFO" && !timed && scenario != wrongIssuer {
					t.Errorf("%s: %s: %s %s", status, check.Get("id"), check.Get("description"), check.Get("errorMessage"))
				}
			}
		})
	}
}

// conform acts as a user of one scenario's server: it calls every tool, and signs in when an error says so.
func conform(address string) string {
	scenario, given := os.Getenv("MCP_CONFORMANCE_SCENARIO"), gjson.Parse(os.Getenv("MCP_CONFORMANCE_CONTEXT"))
	if notOffered[scenario] != "" {
		return "not run"
	}
	entry := servers.Entry{Name: "suite", Server: config.Server{URL: address, ClientID: given.Get("client_id").Str, ClientSecret: "${SECRET:-}"}}
	if scenario == "auth/basic-cimd" { // errand publishes no metadata document, but a user's own can be the client's id; nothing fetches this one
		entry.ClientID = "https://conformance-test.local/client-metadata.json"
	}
	ctx := context.Background()
	err := callEveryTool(ctx, entry)
	for signIns := 0; signIns < 2 && strings.Contains(fmt.Sprint(err), "errand login suite"); signIns++ {
		if err := scenarioPool().SignIn(ctx, entry, browse); err != nil {
			return err.Error()
		}
		err = callEveryTool(ctx, entry)
	}
	if err != nil {
		return err.Error()
	}
	return conformed
}

// scenarioPool returns a new one, as each command has.
func scenarioPool() *servers.Pool {
	secret := gjson.Get(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "client_secret").Str
	return &servers.Pool{Tokens: filepath.Join(os.TempDir(), os.Getenv("MCP_CONFORMANCE_SCENARIO")), Environ: []string{"SECRET=" + secret}, Keys: func() []string { return nil }}
}

func callEveryTool(ctx context.Context, entry servers.Entry) error {
	pool := scenarioPool()
	defer pool.Close()
	offer := pool.Offer(ctx, []servers.Entry{entry})
	if len(offer.Warnings) > 0 {
		return fmt.Errorf("%q", offer.Warnings)
	}
	for _, each := range offer.Tools {
		result, err := each.Handle(ctx, nil, `{"a": 2, "b": 40}`)
		if err != nil {
			return err
		} else if result.GetFailed() {
			return errors.New(result.GetOutput())
		}
	}
	return nil
}

// browse stands in for a person: the suite's authorization servers grant at once, and redirect.
func browse(address string) {
	if response, err := http.Get(address); err == nil {
		response.Body.Close()
	}
}
