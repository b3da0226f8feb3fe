package term

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Campaign prints the table of a campaign's repositories, and its state.
func (p *Printer) Campaign(current *pb.Campaign) {
	p.out(sections(repoLines(current.GetRepos(), p.outScreen.width()), campaignVerdict(current, p.outScreen.width()), campaignNext(current))...)
}

// RoundResult ends a round, whose repositories have been told one by one. Of many, it repeats only those that went wrong.
func (p *Printer) RoundResult(current *pb.Campaign) {
	repos := current.GetRepos()
	if len(repos) > 2*fewRows {
		repos = slices.DeleteFunc(slices.Clone(repos), func(repo *pb.Repo) bool { return repo.GetError() == "" })
	}
	p.err("")
	p.out(sections(repoLines(repos, p.outScreen.width()), campaignVerdict(current, p.outScreen.width()), p.advice(campaignNext(current)))...)
}

func repoLines(repos []*pb.Repo, width int) []string {
	list := table{head: []string{"REPOSITORY", "STATE", "BY", "LINES", "COST", "COMMIT"}}
	for _, repo := range repos {
		var by, lines, cost, failure, pull string
		if repo.GetByAgent() {
			by, cost = "agent", text.Dollars(repo.GetCostUsd())
		} else if repo.GetCommit() != "" {
			by = "script"
		}
		if repo.GetUnpriced() {
			cost = draw.Cost(nil)
		}
		if repo.GetCommit() != "" {
			lines = draw.Size(&pb.Proposal{AddedLines: repo.GetAddedLines(), RemovedLines: repo.GetRemovedLines()})
		}
		failure = draw.Red.On(draw.Line(repo.GetError()))
		if repo.GetState() == campaign.Failed && repo.GetByAgent() {
			failure += draw.Faint.On(" (errand show " + draw.Line(repo.GetTask()) + ")")
		}
		if url := repo.GetPullRequestUrl(); url != "" {
			pull = report.PullRequestState(repo.GetPullRequestState()) + ": " + draw.Line(url)
		}
		if repo.GetUnlisted() && repo.GetState() == campaign.Changed {
			failure += draw.Yellow.On(" It is no longer in the list, so it is published only by name.")
		}
		list.add([]string{repoName(repo), repoState(repo.GetState()), by, lines, cost, fmt.Sprintf("%.10s", draw.Line(repo.GetCommit()))}, pull, failure)
	}
	return list.lines(width)
}

func repoName(repo *pb.Repo) string { return draw.Name(remote.Name(repo.GetUrl())) }

func repoState(state pb.RepoState) string {
	return map[pb.RepoState]draw.Ink{
		campaign.Running: draw.Cyan, campaign.Changed: draw.Magenta, campaign.Published: draw.Green, campaign.Failed: draw.Red.With(draw.Bold),
	}[state].On(report.RepoState(state))
}

// repoTally counts states, such as "9 changed, 1 failed".
func repoTally(repos []*pb.Repo) string {
	counts, pulls := campaign.Count(repos), map[pb.PullRequestState]int{}
	var parts []string
	for _, state := range []pb.RepoState{campaign.Published, campaign.Changed, campaign.Unchanged, campaign.Failed, campaign.Running, campaign.Pending} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], repoState(state)))
		}
	}
	for _, repo := range repos {
		pulls[repo.GetPullRequestState()]++
	}
	for state, lead := pb.PullRequestState_PULL_REQUEST_STATE_OPEN, "pull requests: "; state <= pb.PullRequestState_PULL_REQUEST_STATE_CLOSED; state++ {
		if pulls[state] > 0 {
			parts, lead = append(parts, fmt.Sprintf("%s%d %s", lead, pulls[state], report.PullRequestState(state))), ""
		}
	}
	return strings.Replace(strings.Join(parts, ", "), ", pull", "; pull", 1)
}

func spending(current *pb.Campaign) string {
	if limit := current.GetRequest().GetTask().GetLimits().GetCostUsd(); limit > 0 {
		return draw.Cost(current.CostUsd) + " of " + text.Dollars(limit)
	}
	return draw.Cost(current.CostUsd)
}

func campaignVerdict(current *pb.Campaign, width int) []string {
	headline := fmt.Sprintf("%s: %s. Cost %s.", draw.Bold.On(draw.Line(current.GetName())), repoTally(current.GetRepos()), spending(current))
	if status := current.GetStatus(); status != pb.Status_STATUS_FINISHED {
		headline += " It is " + draw.StatusOrOutcome(status, 0) + "."
	}
	lines := draw.Wrap(headline, width)
	if reason := draw.Line(current.GetReason()); reason != "" {
		lines = append(lines, draw.Wrap(draw.Yellow.On("Not all were reached: "+reason+"."), width)...)
	}
	return lines
}

func campaignNext(current *pb.Campaign) (lines []string) {
	name, counts := draw.Line(current.GetName()), campaign.Count(current.GetRepos())
	switch status := current.GetStatus(); {
	case status == pb.Status_STATUS_RUNNING, status == pb.Status_STATUS_QUEUED:
		lines = append(lines, command("Follow", "campaign run "+name))
	case strings.Contains(current.GetReason(), "--max-cost"):
		lines = append(lines, command("Go on", "campaign run "+name+" --max-cost DOLLARS"))
	case counts[campaign.Pending]+counts[campaign.Running] > 0:
		lines = append(lines, command("Go on", "campaign run "+name))
	}
	if counts[campaign.Failed] > 0 && current.GetStatus() == pb.Status_STATUS_FINISHED {
		lines = append(lines, command("Retry", "campaign run "+name+" --retry-failed"))
	}
	if counts[campaign.Changed] > 0 {
		lines = append(lines, command("Review", "campaign diff "+name), command("Push", "campaign publish "+name+" --pr"))
	}
	return lines
}

// Campaigns lists campaigns.
func (p *Printer) Campaigns(campaigns *pb.CampaignList) {
	list := table{head: []string{"CAMPAIGN", "STATUS", "COST", "REPOSITORIES"}, prose: true}
	for _, current := range campaigns.GetCampaigns() {
		list.add([]string{draw.Line(current.GetName()), draw.StatusOrOutcome(current.GetStatus(), 0), spending(current), repoTally(current.GetRepos())})
	}
	if len(list.rows) == 0 {
		p.err("There is no campaign. To start one, see: errand campaign run --help")
	}
	p.out(list.lines(p.outScreen.width())...)
}

// Changes prints each distinct change of a campaign under its repositories.
func (p *Printer) Changes(name string, list *pb.ChangeList) {
	if len(list.GetChanges()) == 0 {
		p.err("No repository has a commit.")
	}
	for i, change := range list.GetChanges() {
		var names []string
		for _, repo := range change.GetRepos() {
			names = append(names, fmt.Sprintf("%s@%.10s", repoName(repo), draw.Line(repo.GetCommit())))
		}
		heading := fmt.Sprintf("Change %d of %d, in %s", i+1, len(list.GetChanges()), repositories(len(names)))
		if len(names) > 1 {
			heading += ", as it is in the first"
		}
		lines := append([]string{draw.Bold.On(heading + ":")}, draw.Wrap(strings.Join(names, " "), min(p.outScreen.width(), proseWidth))...)
		if len(change.GetPatches()) == 0 {
			lines = append(lines, "It was published, and has been pruned since.")
		} else if campaign.Count(change.GetRepos())[campaign.Changed] > 0 && !p.Fleeting {
			lines = append(lines, command("Push", "campaign publish "+draw.Line(name)+" "+change.GetId()+" --pr"))
		}
		if !p.outScreen.terminal() { // as comments, which git apply passes over
			p.out("# " + strings.Join(lines, "\n# "))
			p.rawPatches(change.GetPatches())
			continue
		}
		for _, shown := range change.GetPatches() {
			lines = append(lines, "", draw.Bold.On(draw.Name(shown.GetProposal().GetPath()))+"  "+draw.Size(shown.GetProposal()))
			lines = append(lines, draw.Diff(shown, p.outScreen.width())...)
		}
		p.out(append(lines, "")...)
	}
}

func repositories(count int) string {
	if count == 1 {
		return "1 repository"
	}
	return fmt.Sprintf("%d repositories", count)
}

// Published tells on Err of one repository that publishing is done with.
func (p *Printer) Published(repo *pb.Repo) { p.err(repoNews(repo)) }

// Publishing sums up what was published.
func (p *Printer) Publishing(repos []*pb.Repo) {
	if len(repos) == 0 {
		p.err("No repository has a commit to publish.")
		return
	}
	p.out(repoTally(repos))
}

func repoNews(repo *pb.Repo) string {
	news := fmt.Sprintf("%s %s %.10s %s", repoName(repo), repoState(repo.GetState()), draw.Line(repo.GetCommit()), draw.Line(repo.GetPullRequestUrl()))
	news = strings.TrimRight(news, " ")
	if repo.GetError() != "" {
		news += ": " + draw.Red.On(draw.Line(repo.GetError()))
	}
	return news
}
