package secret

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// Value is a secret that a settings file holds under a name.
type Value struct{ Name, Text string }

const (
	// urlPassword names the password in an address.
	urlPassword = "password"
	// minValueBytes leaves out numbers and switches, as in USE_TOKEN=1.
	minValueBytes = 4
)

// loginFiles are where tools other than dotenv keep their settings and logins.
var loginFiles = []string{".envrc", ".npmrc", ".pypirc", ".netrc", ".yarnrc.yml", ".git-credentials", ".dev.vars"}

// SettingsPathspecs returns git pathspecs that match every settings file, and a few others.
func SettingsPathspecs() []string {
	pathspecs := []string{":(top,icase)*.env*"}
	for _, name := range loginFiles {
		pathspecs = append(pathspecs, ":(top,icase)*"+name)
	}
	return pathspecs
}

// IsSettingsFile reports whether a file's name says that it holds settings, of which some may be secrets.
func IsSettingsFile(name string) bool {
	base := strings.ToLower(path.Base(name))
	for _, sample := range []string{".example", ".sample", ".template", ".dist"} {
		if strings.HasSuffix(base, sample) {
			return false
		}
	}
	return strings.HasSuffix(base, ".env") || strings.HasPrefix(base, ".env.") || slices.Contains(loginFiles, base)
}

var (
	// assignment matches NAME=value, NAME: value and "NAME": "value", and the "password value" of a .netrc.
	assignment = compileOnce(`(?i)([\w.-]*(?:password|passwd|passphrase|[_.-]pass|[_.-]pwd|secret|token|key|key_base|_auth))["']?[ \t]*[=:][ \t]*` +
		`(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"'][^\r\n]*))|\b(password)[ \t]+(\S+)`)
	settingLine   = compileOnce(`(?m)\b[A-Z][A-Z0-9_]*=.*$`)
	passwordInURL = compileOnce(`\w://[^\s:/@"']*:([^\s/"']+)@`)
	// notSecret matches a reference to a variable, a path, an address and a switch.
	notSecret = compileOnce(`(?i)^(\$[{(].*|\$[a-z_]+|[<{\[].*[>}\]],?|(~|\.\.?)?/[\w./-]*\.\w+|/(run|etc|var|home|usr|tmp)/.*|https?://[^@?]*|true|false|null|none)$`)
)

// Values returns the secrets in a settings file: what it holds under a name such as
// …PASSWORD, …SECRET, …TOKEN or …KEY, and the passwords in its URLs.
func Values(content string) (values []Value) {
	add := func(name, text string) {
		if len(text) >= minValueBytes && !notSecret().MatchString(text) {
			values = append(values, Value{name, text})
		}
	}
	for _, groups := range assignment().FindAllStringSubmatch(content, -1) {
		bare, _, _ := strings.Cut(groups[4], " #")
		add(groups[1]+groups[5], groups[2]+groups[3]+strings.TrimSpace(bare)+groups[6])
	}
	for _, groups := range passwordInURL().FindAllStringSubmatch(content, -1) {
		add(urlPassword, groups[1])
	}
	return values
}

// isAt reports whether the value is at a position of a text, and is meant as the secret there.
func (v Value) isAt(text string, at int) bool {
	if !strings.HasPrefix(text[at:], v.Text) {
		return false
	}
	if v.distinctive() {
		return true
	}
	// A value such as "postgres" is an ordinary word too, so it counts only after its name, or as a URL's password.
	before, after := text[:at], text[at+len(v.Text):]
	if strings.HasSuffix(before, ":") && strings.HasPrefix(after, "@") {
		return true
	}
	endsWord := after == "" || !inToken[after[0]] && after[0] != '('
	return endsWord && strings.HasSuffix(strings.TrimRight(before, " \t\"'=:"), v.Name)
}

// distinctive reports whether the value is unlikely to be anything but the secret, wherever it occurs.
func (v Value) distinctive() bool {
	const longPhrase, shortest = 16, 7
	hasLetter := strings.ContainsFunc(v.Text, unicode.IsLetter)
	hasOther := strings.ContainsFunc(v.Text, func(r rune) bool { return !unicode.IsLetter(r) && !strings.ContainsRune("_-. ", r) })
	return len(v.Text) >= longPhrase || len(v.Text) >= shortest && hasLetter && hasOther
}
