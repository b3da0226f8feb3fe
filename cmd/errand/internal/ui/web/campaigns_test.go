package web

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func TestPagePublishesOneGroupOfACampaign(t *testing.T) {
	need.Bubblewrap(t)
	b := newBrowser(t)
	r := rig.New(t, nil, func(r *rig.Rig) { r.Repositories = []string{remote.Any} })
	repos := []string{r.Remote("one", "dep.txt", "v1\n"), r.Remote("two", "dep.txt", "v1\n"), r.Remote("odd", "dep.txt", "v1 or so\n"), r.Remote("bad", "other.txt", "")}
	r.RunCampaign(&pb.CampaignRequest{Name: "bump", Repositories: repos, Task: &pb.Task{Checkout: &pb.Checkout{Script: "sed -i s/v1/v2/ dep.txt"}}})

	b.do(chromedp.Navigate(serve(t, r).URL()))
	b.press("Campaigns")
	b.press("bump")
	b.see(".repos .failure", "The script failed")
	b.see(".approval", "acme/one, acme/two")
	b.do(chromedp.SendKeys(`[aria-label="Search repositories"]`, "failed"))
	b.see(`[aria-label="Repositories"] h2`, "1 repository")
	b.press("Push")
	b.see("dialog", "Push for 2 repositories?")
	b.press("Push")
	b.see(".campaign", "2 published")
	for i, want := range []string{"errand/bump", "errand/bump", ""} {
		if got := r.Git(repos[i], "branch", "--list", "--format=%(refname:short)", "errand/*"); got != want {
			t.Errorf("%s has %q", repos[i], got)
		}
	}
}
