package term

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/campaign"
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
			lines = draw.Green.On(fmt.Sprint("+", repo.GetAddedLines())) + " " + draw.Red.On(fmt.Sprint("-", repo.GetRemovedLines()))
		}
		failure = draw.Red.On(draw.Line(repo.GetError()))
		if repo.GetState() == campaign.Failed && repo.GetTask() != "" {
			failure += draw.Faint.On(" (errand show " + draw.Line(repo.GetTask()) + ")")
		}
		if url := repo.GetPullRequestUrl(); url != "" {
			pull = pullNews(repo) + ": " + draw.Line(url)
		}
		if repo.GetState() == campaign.Skipped {
			failure = draw.Faint.On(draw.Line(repo.GetError()))
		}
		if repo.GetUnlisted() && repo.GetState() == campaign.Changed {
			failure += draw.Yellow.On(" It is no longer in the list, so it is published only by name.")
		}
		list.add([]string{repoName(repo), repoState(repo.GetState()), by, lines, cost, fmt.Sprintf("%.10s", draw.Line(repo.GetCommit()))}, pull, draw.Line(repo.GetNote()), publisher(repo), failure)
	}
	return list.lines(width)
}

func repoName(repo *pb.Repo) string { return draw.Name(repo.GetName()) }

func publisher(repo *pb.Repo) string {
	if repo.GetPublishedBy() == "" {
		return ""
	}
	return "published by " + draw.Line(repo.GetPublishedBy())
}

// pullNews says how a pull request stands, and what waits to be published for it.
func pullNews(repo *pb.Repo) string {
	news := report.PullRequest(repo)
	if repo.GetCi() == pb.CiState_CI_STATE_FAILED || repo.GetConflict() || repo.GetReview() == pb.ReviewState_REVIEW_STATE_CHANGES_REQUESTED {
		news = draw.Yellow.On(news)
	}
	if waiting := repo.GetWaiting(); len(waiting) > 0 && repo.GetPullRequestState() == campaign.Open {
		news += draw.Magenta.On(", unpublished " + draw.Line(strings.Join(waiting, " and ")))
	}
	return news
}

// Answers prints the table of a campaign that asks. Its first row is the heading, and its last column the errors.
func (p *Printer) Answers(current *pb.Campaign, rows [][]string) {
	var list table
	last := len(rows[0]) - 1
	for _, heading := range rows[0][:last] {
		list.head = append(list.head, strings.ToUpper(draw.Line(heading)))
	}
	for _, row := range rows[1:] {
		var cells, notes []string
		for _, cell := range row[:last] {
			const widest = 60
			cell = draw.Line(cell)
			if draw.Width(cell) > widest {
				cell, notes = "…", append(notes, cell)
			}
			cells = append(cells, cell)
		}
		list.add(cells, append(notes, draw.Red.On(draw.Line(row[last])))...)
	}
	p.out(list.lines(p.outScreen.width())...)
	p.err("", "Cost "+spending(current)+".")
}

func repoState(state pb.RepoState) string {
	return map[pb.RepoState]draw.Ink{
		campaign.Running: draw.Cyan, campaign.Changed: draw.Magenta, campaign.Published: draw.Green, campaign.Failed: draw.Red.With(draw.Bold),
	}[state].On(report.RepoState(state))
}

// repoTally counts states, such as "9 changed, 1 failed".
func repoTally(repos []*pb.Repo) string {
	counts, pulls := campaign.Count(repos), map[pb.PullRequestState]int{}
	var parts []string
	for _, state := range []pb.RepoState{campaign.Published, campaign.Changed, campaign.Unchanged, campaign.Skipped, campaign.Failed, campaign.Running, campaign.Pending} {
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
	} else if current.GetStopped() {
		headline += " It was stopped."
	}
	lines := draw.Wrap(headline, width)
	if reason := draw.Line(current.GetReason()); current.GetFailed() {
		lines = append(lines, draw.Wrap(draw.Red.On("It failed: "+reason+"."), width)...)
	} else if reason != "" && !current.GetStopped() {
		lines = append(lines, draw.Wrap(draw.Yellow.On("Not all were reached: "+reason+"."), width)...)
	}
	return lines
}

func campaignNext(current *pb.Campaign) (lines []string) {
	name, counts := draw.Line(current.GetName()), campaign.Count(current.GetRepos())
	switch status := current.GetStatus(); {
	case status == pb.Status_STATUS_RUNNING, status == pb.Status_STATUS_QUEUED:
		lines = append(lines, command("Watch", "campaign run "+name))
	case strings.Contains(current.GetReason(), "--max-cost"):
		lines = append(lines, command("Go on", "campaign run "+name+" --max-cost DOLLARS"))
	case counts[campaign.Pending]+counts[campaign.Running] > 0:
		lines = append(lines, command("Go on", "campaign run "+name))
	}
	if counts[campaign.Failed] > 0 && current.GetStatus() == pb.Status_STATUS_FINISHED {
		lines = append(lines, command("Retry", "campaign run "+name+" --retry-failed"))
	}
	if waiting := slices.IndexFunc(current.GetRepos(), func(repo *pb.Repo) bool { return len(repo.GetWaiting()) > 0 }); waiting >= 0 {
		lines = append(lines, command("Review", "campaign diff "+name), command("Push", "campaign publish "+name+pullFlag(current.GetRepos()[waiting])))
	}
	if current.GetStatus() == pb.Status_STATUS_FINISHED && slices.ContainsFunc(current.GetRepos(), func(repo *pb.Repo) bool { return repo.GetPullRequestState() == campaign.Open }) {
		lines = append(lines, command("Follow", "campaign follow "+name))
	}
	return lines
}

func pullFlag(repo *pb.Repo) string {
	if repo.GetHasForge() {
		return " --pr"
	}
	return ""
}

// Campaigns lists campaigns.
func (p *Printer) Campaigns(campaigns *pb.CampaignList) {
	list := table{head: []string{"CAMPAIGN", "STATUS", "COST", "REPOSITORIES"}, prose: true}
	for _, current := range campaigns.GetCampaigns() {
		status := draw.StatusOrOutcome(current.GetStatus(), 0)
		if current.GetStopped() {
			status = draw.Yellow.On("stopped")
		}
		list.add([]string{draw.Line(current.GetName()), status, spending(current), repoTally(current.GetRepos())})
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
			lines = append(lines, command("Push", "campaign publish "+draw.Line(name)+" "+change.GetId()+pullFlag(change.GetRepos()[0])))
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

// Publishing sums up what was published. None is what it says if there was nothing to do.
func (p *Printer) Publishing(repos []*pb.Repo, none string) {
	if len(repos) == 0 {
		p.err(none)
		return
	}
	p.out(repoTally(repos))
}

func repoNews(repo *pb.Repo) string {
	news := fmt.Sprintf("%s %s %.10s %s", repoName(repo), repoState(repo.GetState()), draw.Line(repo.GetCommit()), draw.Line(repo.GetPullRequestUrl()))
	news = strings.TrimRight(news, " ")
	if repo.GetPullRequestUrl() != "" {
		news += " (" + pullNews(repo) + ")"
	}
	if repo.GetState() == campaign.Skipped {
		news += ": " + draw.Line(repo.GetError())
	} else if repo.GetError() != "" {
		news += ": " + draw.Red.On(draw.Line(repo.GetError()))
	}
	return news
}
