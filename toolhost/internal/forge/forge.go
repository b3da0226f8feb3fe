// Package forge opens and follows pull requests on GitHub, GitLab and Gitea.
package forge

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
)

// public are the forges that need no configuration. Where two serve a URL, the first that has a token does.
var public = []config.Forge{
	{Kind: config.GitHub, APIURL: "https://api.github.com/", TokenEnv: "GITHUB_TOKEN", URLs: urlsOf("github.com")},
	{Kind: config.GitHub, APIURL: "https://api.github.com/", TokenEnv: "GH_TOKEN", URLs: urlsOf("github.com")},
	{Kind: config.GitLab, APIURL: "https://gitlab.com/api/v4", TokenEnv: "GITLAB_TOKEN", URLs: urlsOf("gitlab.com")},
}

func urlsOf(host string) []string {
	return []string{"https://" + host + "/", "git@" + host + ":", "ssh://git@" + host + "/"}
}

// TokenVariables names every variable that may hold a forge's token.
func TokenVariables(configured map[string]config.Forge) (names []string) {
	for _, known := range slices.AppendSeq(slices.Clone(public), maps.Values(configured)) {
		names = append(names, known.TokenEnv)
	}
	return names
}

// Forges is those that a toolhost knows. It is safe for concurrent use.
type Forges struct{ all []*forge }

type forge struct {
	config.Forge
	token string
	name  string
	cache *cache
}

// New returns the configured forges, and after them the public ones. It does no I/O.
func New(configured map[string]config.Forge, getenv func(string) string) *Forges {
	f := new(Forges)
	add := func(name string, settings config.Forge) {
		f.all = append(f.all, &forge{settings, strings.TrimSpace(getenv(settings.TokenEnv)), name, &cache{next: newPacer(settings.Kind)}})
	}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		add(name, configured[name])
	}
	for _, settings := range public {
		add(settings.Kind, settings)
	}
	return f
}

// serving returns the forge with the longest prefix of a repository's URL, and that prefix.
func (f *Forges) serving(repository string) (found *forge, prefix string) {
	for _, candidate := range f.all {
		for _, start := range candidate.URLs {
			if strings.HasPrefix(repository, start) && (len(start) > len(prefix) || start == prefix && found.token == "" && found.APIURL == candidate.APIURL && candidate.token != "") {
				found, prefix = candidate, start
			}
		}
	}
	return found, prefix
}

// Token returns that of a repository's forge, or nothing.
func (f *Forges) Token(repository string) string {
	if found, _ := f.serving(repository); found != nil {
		return found.token
	}
	return ""
}

// Project says why a repository can get no pull request, if it cannot.
func (f *Forges) Project(repository string) (*Project, error) {
	found, prefix := f.serving(repository)
	switch {
	case found == nil:
		return nil, errors.New("no forge is known for it: add one under [forges] in the toolhost's configuration, or publish without --pr")
	case found.token == "":
		return nil, fmt.Errorf("its forge needs a token in %s, where the toolhost runs", found.TokenEnv)
	}
	address, err := remote.Parse(repository)
	if err != nil {
		return nil, err
	}
	if address.Host == "" {
		address.Path = strings.TrimPrefix(repository, prefix)
	}
	site := newRest(found)
	owner, name, _ := strings.Cut(remote.Name(repository), "/")
	common := hub{site.under("/repos/" + url.PathEscape(owner) + "/" + url.PathEscape(name))}
	project := &Project{api: gitea{common}, token: found.token, writers: map[person]bool{}}
	switch found.Kind {
	case config.GitHub:
		project.api = gitHub{common, owner}
	case config.GitLab:
		project.api = gitLab{site.under("/projects/" + url.PathEscape(strings.TrimPrefix(address.Project(), root(site.base)))), site}
	}
	return project, nil
}

// root is the folder that a GitLab is served under, if it has no host of its own.
func root(apiURL string) string {
	parsed, _ := url.Parse(apiURL) // the configuration was checked
	return strings.TrimPrefix(strings.TrimSuffix(parsed.Path, "api/v4"), "/")
}
