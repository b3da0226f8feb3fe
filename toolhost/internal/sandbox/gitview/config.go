package gitview

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// harmless matches the settings that decide how files compare, and what branches follow. Any other may hold a token, or run a program.
var harmless = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(core\.(repositoryformatversion|filemode|ignorecase|autocrlf|eol|symlinks|precomposeunicode|sparsecheckout(cone)?)|` +
		`extensions\.objectformat|user\.(name|email)|branch\..+\.(merge|remote)|remote\.[^:@]+\.(url|fetch))$`)
})

// credentials matches the user and password of an address, and its query.
var credentials = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://).*@|\?.*`) })

// ownSettings let git trust the index although the files have other inodes here, and let it stash for a user with no name.
const ownSettings = "[core]\ncheckStat = minimal\ntrustctime = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[advice]\ndetachedHead = false\n[user]\nname = errand\nemail = errand@localhost\n"

var quoteValue = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace

// copyConfig takes the output of git config -z --list.
func (repo *Repository) copyConfig(listed string) {
	config := []byte(ownSettings)
	for setting := range strings.SplitSeq(listed, "\x00") {
		key, value, given := strings.Cut(setting, "\n")
		if !harmless().MatchString(key) {
			continue
		}
		if !given {
			value = "true"
		}
		section, name := key[:strings.LastIndexByte(key, '.')], key[strings.LastIndexByte(key, '.')+1:]
		if kind, which, named := strings.Cut(section, "."); named {
			section = kind + ` "` + quoteValue(which) + `"`
		}
		config = fmt.Appendf(config, "[%s]\n%s = \"%s\"\n", section, name, quoteValue(credentials().ReplaceAllString(value, "$1")))
	}
	repo.files["config"] = config
}
