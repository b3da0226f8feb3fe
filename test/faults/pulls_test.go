//go:build faults && linux

package faults

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	followedCampaign = "follow"
	followedBranch   = "errand/" + followedCampaign
	// followedPrompt is quoted in the prompt of each repair.
	followedPrompt = "Get it merged."
	pleaseAdd      = "please add "
)

var askedFile = regexp.MustCompile(pleaseAdd + `(\w+\.txt)`)

// repair adds a line to the file that CI or the reviewer has last asked for.
func repair(r *scripted.Request) scripted.Reply {
	asked := askedFile.FindAllStringSubmatch(r.Heard(), -1)
	if len(asked) == 0 || r.Messages[len(r.Messages)-1].Role == "tool" {
		return scripted.Reply{}
	}
	return scripted.Call("shell", scripted.Args{"command": "echo added >> " + asked[len(asked)-1][1]})
}

// followPulls runs a campaign, and then has it open pull requests and follow them, with no person, until all have ended.
func (w *workload) followPulls(repositories []string) error {
	if len(repositories) == 0 {
		return nil
	}
	err := w.client.RunCampaign(w.ctx, &pb.CampaignRequest{
		Name: followedCampaign, Repositories: repositories, MaxFailures: -1, Concurrency: int32(2 + w.size.atOnce/20),
		Task: &pb.Task{Agent: "build", Prompt: followedPrompt, Checkout: &pb.Checkout{Script: "echo ran >> dep.txt"}},
	})
	if err == nil {
		_, err = w.client.WatchCampaign(w.ctx, followedCampaign, nil)
	}
	if err == nil {
		err = w.client.FollowCampaign(w.ctx, followedCampaign, &pb.Follow{Push: true, Merge: true, Interval: durationpb.New(w.size.lease / 3)}, 0, 0)
	}
	if err == nil {
		_, err = w.client.WatchCampaign(w.ctx, followedCampaign, nil)
	}
	return err
}

// checkPull wants the change and its two repairs pushed once each, one reply to the reviewer, and then the merge.
func (w *workload) checkPull(name string) {
	repository := filepath.Join(w.forge.dir, name)
	if got := w.forge.writes(name); !slices.Equal(got, []string{"open", "comment", "merge"}) {
		w.t.Errorf("the forge has taken %v for %s", got, name)
	}
	commits, pushes := git(repository, "log", "--format=%H", "--min-parents=1", "main"), git(repository, "reflog", "--format=%H", followedBranch)
	if commits != pushes || strings.Count(commits, "\n") != 3 {
		w.t.Errorf("%s has merged\n%sof the pushes\n%s", name, commits, pushes)
	}
	if got := git(repository, "show", "main:dep.txt", "main:"+ciFile, "main:"+reviewFile); got != original+"ran\nadded\nadded\n" {
		w.t.Errorf("the files of %s hold %q", name, got)
	}
}
