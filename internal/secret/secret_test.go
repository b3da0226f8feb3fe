package secret

import (
	"crypto/ed25519"
	"encoding/pem"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The tokens are made up. They are joined here so that no scanner takes this file for a leak.
var (
	githubToken = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1z2C"
	tokens      = map[string]string{
		"github-pat":          githubToken,
		"aws-access-token":    "AKIA" + "QYLPMNSHDKFJRUEW",
		"npm-access-token":    "npm_" + "q8Zr4Tn2Vb7Xc1Lm9Kd3Hs6Jf5Gw0PyAeUiO",
		"stripe-access-token": "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc",
		"slack-bot-token":     "xoxb-" + "263594206564-2343594206574-FGqddMF8t08v8N7Oq4i57vs1",
		"gitlab-pat":          "glpat-" + "x7Kq2Zr9Tn4Vb8Lm3Hs6",
		"gcp-api-key":         "AIza" + "SyD4k9Qm2Zr7Tn1Vb8Xc3Lp6Hs5Jf0GwYeU",
		"jwt":                 "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9" + ".eyJzdWIiOiIxMjM0NTY3ODkwIn0.dozjgNryP4J3jVmNHl0w5N_XgL0n3I9PlFUP0THsR8U",
	}
)

func TestATokenIsMaskedWhereverItStands(t *testing.T) {
	for rule, token := range tokens {
		for _, around := range []string{"%s", "TOKEN=%s\r\n", `{"a": "%s"}`, "https://bot:%s@example.com/x", "f(%s, 1)", "+\tkey: %s # ci", "<v>%s</v>", "?t=%s&u=1"} {
			text := fmt.Sprintf(around, token)
			masked := Mask(text)
			if want := fmt.Sprintf(around, Mask(token)); masked != want || !strings.HasPrefix(Mask(token), "[secret:"+rule+":") {
				t.Errorf("%s: got %q, want %q", rule, masked, want)
			}
			if Mask(masked) != masked || (*Masker)(nil).Restore(masked, text) != text {
				t.Errorf("%s: %q is masked again, or is not restored", rule, masked)
			}
		}
	}
}

func TestEveryRuleCompiles(t *testing.T) {
	if len(formats().Rules) < 200 {
		t.Fatalf("only %d rules", len(formats().Rules))
	}
	for _, rule := range formats().Rules {
		if rule.compiled().MatchString("") || rule.SecretGroup > rule.compiled().NumSubexp() {
			t.Errorf("%s cannot be used", rule.ID)
		}
	}
}

func TestChecksumsIdsAndCodeStayReadable(t *testing.T) {
	for _, text := range []string{
		"golang.org/x/sys v0.50.0 h1:Vz7Qs629MkJkGyHxUlRHizWJRG2j8fbQKjELVSNhy7Q=",
		`"integrity": "sha512-41Cifkg6e8TylSpdtTpeLVMqvSBEVzTttHvERD741+pnZ8ANv0004MRL43QKPDlK9cGvNp6NZWZUBlbGXYxxng=="`,
		"commit 1d933ea7c1f04b5e9a2d6c8e0f3b7a5d4c2e1f09", "id: 550e8400-e29b-41d4-a716-446655440000", "prop_feit435aw5ag task_4kq2feit435a",
		`curl -H "Authorization: Bearer $GITHUB_TOKEN_FOR_CI_2" https://example.com`, "apiKey := os.Getenv(\"OPENAI_API_KEY_VERSION_2\")",
		"if strings.HasPrefix(s, \"-----BEGIN RSA PRIVATE KEY-----\") {", "AKIAIOSFODNN7EXAMPLE",
	} {
		if masked := Mask(text); masked != text {
			t.Errorf("%q became %q", text, masked)
		}
	}
}

func TestAPrivateKeyIsMaskedInADiffInJSONAndWithoutItsEnd(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	encoded := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: slices.Concat(key, key, key[:26])}))
	lines := strings.Split(encoded, "\n")
	for name, text := range map[string]string{
		"plain": encoded, "diff": "-" + strings.ReplaceAll(encoded, "\n", "\n+"), "json": strconv.Quote(encoded), "head": strings.Join(lines[:3], "\n"),
		"grep": "a/b.pem:1:" + strings.ReplaceAll(encoded, "\n", "\na/b.pem:2:"),
	} {
		masked := Mask(text + "\nafterwards")
		if slices.ContainsFunc(lines[1:5], func(line string) bool { return strings.Contains(masked, line) }) || !strings.Contains(masked, "afterwards") {
			t.Errorf("%s: %s", name, masked)
		}
	}
}

func TestSettingsGiveTheirValuesHoweverTheyAreSaved(t *testing.T) {
	const clean = "TITLE=Shop\nDB_PASSWORD=hunter2hunter2\nexport API_SECRET=\"two words 9\"\nURL=postgres://app:s3cr3t-pw@db/x\nUSE_TOKEN=true\nSSL_KEY=/etc/ssl/a.key\nOTHER_TOKEN=${API_SECRET}\n"
	want := []Value{{"DB_PASSWORD", "hunter2hunter2"}, {"API_SECRET", "two words 9"}, {"password", "s3cr3t-pw"}}
	for _, content := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "  # note\n\n"), strings.ReplaceAll(clean, "=", " = "),
	} {
		if got := Values(content); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", content, got)
		}
	}
}

func TestAnOrdinaryWordIsMaskedOnlyWhereItIsThePassword(t *testing.T) {
	m := NewMasker(Values("POSTGRES_PASSWORD=postgres\nAPP_SECRET=hunter2hunter2"))
	const text = "import postgres\nPOSTGRES_PASSWORD: 'postgres'\npostgres://app:postgres@db\nlogin(hunter2hunter2)"
	const want = "import postgres\nPOSTGRES_PASSWORD: '[secret:POSTGRES_PASSWORD]'\npostgres://app:[secret:POSTGRES_PASSWORD]@db\nlogin([secret:APP_SECRET])"
	if got := m.Mask(text); got != want || m.Mask(got) != got || m.Restore(got, text) != text {
		t.Errorf("got %q", got)
	}
}

func TestAMaskIsRestoredOnlyWhereItsValueIsCertain(t *testing.T) {
	const original = "a: PASSWORD=first-1\nb: PASSWORD=second-2\n"
	m := NewMasker(Values(original))
	masked := m.Mask(original)
	if got := m.Restore(masked+"c: 1\n", original); got != original+"c: 1\n" {
		t.Errorf("got %q", got)
	}
	for _, edited := range []string{"b: PASSWORD=[secret:PASSWORD]", Mask(githubToken)} {
		if got := m.Restore(edited, original); got != edited || !AddsMask(original, got) {
			t.Errorf("%q became %q", edited, got)
		}
	}
	if m.AddsSecret(original, "x\n"+original) || !m.AddsSecret(original, original+githubToken) {
		t.Error("only a secret that is new to the file is added")
	}
}

var corpus = flag.String("corpus", "", "a folder in which to list what is masked, and to time the masking")

// TestCorpus is a measurement: go test ./internal/secret -run Corpus -v -corpus "$(go env GOROOT)/src"
func TestCorpus(t *testing.T) {
	if *corpus == "" {
		t.Skip("no -corpus")
	}
	var files, bytes, masks int
	var spent time.Duration
	err := filepath.WalkDir(*corpus, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(name)
		if slices.Contains(content, 0) {
			return err
		}
		text, began := string(content), time.Now()
		found := (*Masker)(nil).find(text)
		files, bytes, masks, spent = files+1, bytes+len(text), masks+len(found), spent+time.Since(began)
		for _, each := range found {
			t.Logf("%s %s %.50q", each.label, name, text[each.start:each.end])
		}
		return err
	})
	if err != nil || files == 0 {
		t.Fatalf("%d files: %v", files, err)
	}
	t.Logf("%d masks in %d files of %d MB, at %.0f MB/s", masks, files, bytes>>20, float64(bytes>>20)/spent.Seconds())
}

func BenchmarkMask(b *testing.B) {
	source, err := os.ReadFile("formats.go")
	if err != nil {
		b.Fatal(err)
	}
	text := string(source)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		Mask(text)
	}
}

func TestHoldsPrivateKey(t *testing.T) {
	const header = "-----BEGIN RSA PRIVATE" + " KEY-----"
	for content, want := range map[string]bool{
		header + "\r\nMIIE":                                       true,
		`{"key": "` + header + `\nMIIE"}`:                         true,
		"key: |\n  " + header + "\n  MIIE":                        true,
		`"` + header + `\n" +` + "\n\"" + strings.Repeat("A", 64): true,
		"-----BEGIN CERTIFICATE-----\nMIIE\n" + header + "\nMII":  true,
		"-----BEGIN CERTIFICATE-----\nMIIE":                       false,
		`const header = "` + header + "\"\nfunc f() {}":           false,
	} {
		if HoldsPrivateKey([]byte(content)) != want {
			t.Errorf("%q: want %v", content, want)
		}
	}
}
