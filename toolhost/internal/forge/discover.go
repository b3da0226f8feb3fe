package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// List returns the clone URLs of an organisation's repositories, in the order of their names.
func (f *Forges) List(ctx context.Context, organisation *pb.Organisation) (urls []string, err error) {
	name, group, _ := strings.Cut(organisation.GetName(), "/")
	found, err := f.named(name)
	if err != nil {
		return nil, err
	}
	site, escaped := newRest(found), url.PathEscape(group)
	paths, fields := []string{"/orgs/" + escaped + "/repos", "/users/" + escaped + "/repos"}, []string{"clone_url", "ssh_url"}
	if found.Kind == config.GitLab {
		paths = []string{"/groups/" + escaped + "/projects?include_subgroups=true&with_shared=false", "/users/" + escaped + "/projects"}
		fields = []string{"http_url_to_repo", "ssh_url_to_repo"}
	}
	listed, err := site.list(ctx, paths[0], "@this")
	if refusedWith(err, http.StatusNotFound) {
		listed, err = site.list(ctx, paths[1], "@this")
	}
	if refusedWith(err, http.StatusNotFound) {
		return nil, fmt.Errorf("%s has no organisation or user %q that this token can see", name, group)
	}
	for _, raw := range listed {
		// Only an address that the configuration names gets the token, whatever the forge calls itself.
		address := cmp.Or(raw.Get(fields[0]).Str, raw.Get(fields[1]).Str)
		if serving, _ := f.serving(address); serving == nil {
			address = raw.Get(fields[1]).Str
		}
		if _, err := remote.Parse(address); err != nil || f.Token(address) == "" {
			return nil, fmt.Errorf("the forge gives %.200q as a clone address, which is not among the urls of [forges.%s]", raw.Get(fields[0]).Str, name)
		}
		matches, _ := path.Match(strings.ToLower(cmp.Or(organisation.GetMatch(), "*")), strings.ToLower(path.Base(remote.Name(address)))) // the client has checked it
		hasTopic := slices.ContainsFunc(stringsOf(raw.Get("topics")), func(topic string) bool { return strings.EqualFold(topic, organisation.GetTopic()) })
		if matches && (hasTopic || organisation.GetTopic() == "") {
			urls = append(urls, address)
		}
	}
	slices.Sort(urls)
	return urls, err
}

func (f *Forges) named(name string) (*forge, error) {
	var names []string
	missing := ""
	for _, each := range f.all {
		switch {
		case strings.EqualFold(each.name, name) && each.token != "":
			return each, nil
		case strings.EqualFold(each.name, name):
			missing = cmp.Or(missing, each.TokenEnv)
		}
		names = append(names, each.name)
	}
	if missing != "" {
		return nil, fmt.Errorf("the forge %s needs a token in %s, where the toolhost runs", name, missing)
	}
	return nil, fmt.Errorf("there is no forge %q. The toolhost knows %s", name, strings.Join(slices.Compact(names), ", "))
}

const (
	maxIssueBytes = 30_000
	// clockStep allows for a forge that stamps a label and its issue in different seconds.
	clockStep = time.Second
)

// Issues returns the repository's open issues that have a label. One whose text nobody with write access has vouched for is marked as skipped, and has no text.
func (p *Project) Issues(ctx context.Context, repository, label string) (items []*pb.Item, err error) {
	issues, err := p.api.issues(ctx, label)
	if refusedWith(err, http.StatusNotFound, http.StatusGone) { // it has no issue tracker
		return nil, nil
	}
	slices.SortFunc(issues, func(a, b issue) int { return cmp.Compare(a.number, b.number) })
	for _, each := range issues {
		item := &pb.Item{Repository: repository, Issue: each.number}
		if item.Skipped, err = p.distrust(ctx, each, label); err != nil {
			return nil, err
		}
		if item.GetSkipped() == "" {
			item.Title, item.Body = p.safe(each.title, 250), p.safe(each.body, maxIssueBytes)
		}
		items = append(items, item)
	}
	return items, err
}

// distrust cannot ask who last edited an issue, which not every forge tells. So one by an outsider must be untouched since it was labelled.
func (p *Project) distrust(ctx context.Context, each issue, label string) (why string, err error) {
	labeller, labelled, err := p.api.labelling(ctx, each.number, label)
	if err != nil {
		return "", err
	}
	may, err := p.mayWrite(ctx, labeller)
	switch {
	case refusedWith(err, http.StatusForbidden):
		return "the token may not ask who has write access", nil
	case err != nil || !may:
		return "it was not labelled by a person with write access", err
	case !each.updated.After(labelled.Add(clockStep)):
		return "", nil
	}
	may, err = p.mayWrite(ctx, each.author)
	if err != nil || may {
		return "", err
	}
	return "its author has no write access, and it has changed since it was labelled: read it, and label it again", nil
}
