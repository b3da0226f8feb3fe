// Package forge opens and follows pull requests on GitHub, GitLab and Gitea.
package forge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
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
	pacer *pacer
}

// New returns the configured forges, and after them the public ones. It does no I/O.
func New(configured map[string]config.Forge, getenv func(string) string) *Forges {
	var known []config.Forge
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		known = append(known, configured[name])
	}
	f := new(Forges)
	for _, settings := range append(known, public...) {
		f.all = append(f.all, &forge{settings, strings.TrimSpace(getenv(settings.TokenEnv)), newPacer(settings.Kind)})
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

// Proposal is a pull request as errand would have it.
type Proposal struct{ Branch, Base, Title, Body string }

// pull is a pull request as a forge has it.
type pull struct {
	*pb.PullRequest
	body string
}

// api is one forge's own client, on one repository.
type api interface {
	get(ctx context.Context, number int64) (pull, error)
	// find returns the open pull request from a branch of this repository, not of a fork, or nil.
	find(ctx context.Context, branch string) (*pull, error)
	create(ctx context.Context, proposal Proposal) (pull, error)
	update(ctx context.Context, number int64, proposal Proposal) error
}

// Project is one repository on its forge.
type Project struct {
	api   api
	token string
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
	// A redirect to another host must not take the token along, in whichever header it is.
	client := &http.Client{Transport: found.pacer, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != via[0].URL.Host || next.URL.Scheme != via[0].URL.Scheme || next.Method != via[0].Method || len(via) > 5 {
			return errors.New("the forge points elsewhere: see whether the repository has moved, and api_url")
		}
		return nil
	}}
	project := &Project{token: found.token}
	owner, name, _ := strings.Cut(remote.Name(repository), "/")
	switch found.Kind {
	case config.GitHub:
		project.api, err = onGitHub(found, client, owner, name)
	case config.GitLab:
		project.api, err = onGitLab(found, client, strings.TrimPrefix(address.Project(), root(found.APIURL)))
	default:
		project.api, err = onGitea(found, client, owner, name)
	}
	return project, err
}

// root is the folder that a GitLab is served under, if it has no host of its own.
func root(apiURL string) string {
	parsed, _ := url.Parse(apiURL) // the configuration was checked
	folder, _, _ := strings.Cut(strings.TrimRight(parsed.Path, "/")+"/", "api/v4/")
	return strings.TrimPrefix(folder, "/")
}

// Look returns the state of a pull request. Somebody is waiting, so it does not wait out a rate limit.
func (p *Project) Look(ctx context.Context, number int64) (*pb.PullRequest, error) {
	found, err := p.api.get(impatient(ctx), number)
	return found.PullRequest, p.told(err)
}

// Propose opens a pull request, or brings the open one of that branch up to date.
func (p *Project) Propose(ctx context.Context, proposal Proposal) (*pb.PullRequest, error) {
	open, err := p.api.find(ctx, proposal.Branch)
	if err == nil && open == nil {
		created, refusal := p.api.create(ctx, proposal)
		if refusal == nil {
			return created.PullRequest, nil
		}
		open, _ = p.api.find(ctx, proposal.Branch) // the answer may have been lost, or another publisher faster
		if open == nil {
			err = refusal
		}
	}
	if err != nil {
		return nil, p.told(err)
	}
	// The body's last line names the task. While that is there, the commit is the same, and people's edits stay.
	if lines := strings.Split(strings.TrimSpace(proposal.Body), "\n"); !strings.Contains(open.body, lines[len(lines)-1]) {
		err = p.api.update(ctx, open.GetNumber(), proposal)
	}
	return open.PullRequest, p.told(err)
}

// told returns an error that may go into the log. A server may repeat what it was sent.
func (p *Project) told(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(text.Brief(strings.ReplaceAll(err.Error(), p.token, "[token]"), 600))
}

func stateOf(merged, open bool) pb.PullRequestState {
	switch {
	case merged:
		return pb.PullRequestState_PULL_REQUEST_STATE_MERGED
	case open:
		return pb.PullRequestState_PULL_REQUEST_STATE_OPEN
	}
	return pb.PullRequestState_PULL_REQUEST_STATE_CLOSED
}
