package sandbox

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	toml "github.com/pelletier/go-toml/v2"

	"github.com/errand/errand/internal/secret"
)

// The user's own settings for package managers and version managers often hold a login beside an address.
// So the sandbox gets copies with only the settings that are known to be harmless.

// toolSettings is one such file.
type toolSettings struct {
	// variable, if it is set in the user's environment, names the file in place of path.
	path, variable string
	harmless       func(content string) string
}

var settingsFiles = []toolSettings{
	{"~/.npmrc", "NPM_CONFIG_USERCONFIG", linesMatching(`(@[\w.-]+:)?registry|cafile|strict-ssl|omit-lockfile-registry-resolved|legacy-peer-deps|save-exact|ignore-scripts|fund|audit|update-notifier`)},
	{"~/.yarnrc.yml", "", linesMatching(`npmRegistryServer|httpsCaFilePath`)},
	{"~/.config/pip/pip.conf", "PIP_CONFIG_FILE", pipSettings},
	{"~/.pip/pip.conf", "", pipSettings},
	{"/etc/pip.conf", "", pipSettings},
	{"~/.config/go/env", "GOENV", linesMatching(`GOPROXY|GOSUMDB|GONOSUMDB|GONOPROXY|GOPRIVATE|GOINSECURE|GOFLAGS|GOTOOLCHAIN`)},
	{"~/.config/uv/uv.toml", "UV_CONFIG_FILE", tomlKeys("index", "index-url", "extra-index-url", "native-tls")},
	{"~/.cargo/config.toml", "", tomlKeys("source", "registries")},
	{"~/.config/mise/config.toml", "MISE_GLOBAL_CONFIG_FILE", tomlKeys("tools", "alias")},
	{"~/.m2/settings.xml", "", mavenMirrors},
}

// addToolSettings shows the harmless part of each file that the user has, and the authorities that those name.
func (l *layout) addToolSettings(getenv func(string) string) error {
	for i, file := range settingsFiles {
		content, err := os.ReadFile(cmp.Or(getenv(file.variable), l.expand(file.path)))
		if err != nil {
			continue
		}
		kept, copied := withoutLogins(file.harmless(strings.TrimPrefix(string(content), "\ufeff"))), l.env.path(fmt.Sprint("settings-", i))
		if err := os.WriteFile(copied, []byte(kept), 0o644); err != nil {
			return err
		}
		l.mounts = append(l.mounts, mount{readOnly, copied, l.expand(file.path)})
		for _, match := range authoritySetting().FindAllStringSubmatch(kept, -1) {
			l.addAuthority(match[1])
		}
	}
	return nil
}

var authoritySetting = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:cafile|cert|httpsCaFilePath)\s*[=:]\s*"?([^"\r\n]+)`)
})

// addAuthorities shows the certificates that the user's variables name.
func (l *layout) addAuthorities(env variables) {
	for name := range strings.FieldsSeq(authorities) {
		for _, path := range filepath.SplitList(env[name]) {
			l.addAuthority(path)
		}
	}
}

// addAuthority leaves out a file that also has a private key, and a folder that is more than certificates.
func (l *layout) addAuthority(name string) {
	name = l.expand(strings.TrimSpace(name))
	target, err := filepath.EvalSymlinks(name)
	if err != nil || !filepath.IsAbs(name) || l.tooWide(target) || l.shows(target) && l.shows(name) {
		return
	}
	files, _ := filepath.Glob(filepath.Join(target, "*"))
	for _, file := range append(files, target) {
		if content, _ := os.ReadFile(file); secret.HoldsPrivateKey(content) { // a folder has no content
			return
		}
	}
	l.expose(name)
}

var login = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://)[^/\s]*@`) })

func withoutLogins(text string) string { return login().ReplaceAllString(text, "$1") }

// linesMatching keeps the lines that set a key which matches a pattern, and the headings of sections.
func linesMatching(keys string) func(string) string {
	return func(content string) string {
		wanted := regexp.MustCompile(`^(\[\w+\]|(` + keys + `)\s*[=:])`)
		var kept strings.Builder
		for line := range strings.Lines(content) {
			if wanted.MatchString(line) {
				kept.WriteString(strings.TrimSpace(line) + "\n")
			}
		}
		return kept.String()
	}
}

var pipSettings = linesMatching(`index-url|extra-index-url|trusted-host|cert`)

// tomlKeys keeps some top-level keys, less any token or password below them.
func tomlKeys(keys ...string) func(string) string {
	return func(content string) string {
		var settings map[string]any
		if toml.Unmarshal([]byte(content), &settings) != nil {
			return ""
		}
		maps.DeleteFunc(settings, func(key string, _ any) bool { return !slices.Contains(keys, key) })
		dropLogins(settings)
		kept, _ := toml.Marshal(settings) // it was just read as TOML
		return string(kept)
	}
}

func dropLogins(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if key == "token" || key == "password" || strings.HasPrefix(key, "credential") || strings.HasSuffix(key, "env") {
				delete(value, key)
			}
			dropLogins(inner)
		}
	case []any:
		for _, inner := range value {
			dropLogins(inner)
		}
	}
}

func mavenMirrors(content string) string {
	var settings struct {
		XMLName xml.Name `xml:"settings"`
		Mirrors []struct {
			ID       string `xml:"id"`
			URL      string `xml:"url"`
			MirrorOf string `xml:"mirrorOf"`
		} `xml:"mirrors>mirror"`
	}
	_ = xml.Unmarshal([]byte(content), &settings) // one that cannot be read has no mirrors
	settings.XMLName = xml.Name{}
	kept, _ := xml.Marshal(settings)
	return string(kept)
}
