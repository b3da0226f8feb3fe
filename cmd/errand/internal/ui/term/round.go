package term

import (
	"cmp"
	"fmt"
	"time"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Round shows a running campaign: each repository as it ends and, on a terminal, those under way with the progress.
type Round struct {
	footer
	current *pb.Campaign
	// began is when each running attempt was first seen.
	began map[string]time.Time
}

// Round starts the display of one.
func (p *Printer) Round() *Round {
	r := &Round{began: map[string]time.Time{}}
	r.start(p, r.table)
	return r
}

// Update takes in the state of the campaign.
func (r *Round) Update(current *pb.Campaign) error {
	var news []string
	r.mu.Lock()
	earlier := r.current.GetRepos()
	for i, repo := range current.GetRepos() {
		_, seen := r.began[repo.GetTask()]
		switch {
		case repo.GetState() == campaign.Running && !seen:
			r.began[repo.GetTask()] = time.Now()
		case repo.GetState() > campaign.Running && i < len(earlier) && earlier[i].GetState() <= campaign.Running:
			delete(r.began, repo.GetTask())
			news = append(news, repoNews(repo))
		case i < len(earlier) && repo.GetState() != campaign.Running && repo.GetPullRequestUrl() != "" && pullNews(repo) != pullNews(earlier[i]):
			news = append(news, repoNews(repo))
		}
	}
	if reason := current.GetReason(); reason != r.current.GetReason() && reason != "" && current.GetStatus() != pb.Status_STATUS_FINISHED {
		news = append(news, draw.Yellow.On(draw.Line(reason)))
	}
	r.current = current
	r.mu.Unlock()
	if len(news) > 0 {
		r.above(true, func() { r.printer.err(news...) })
	}
	return nil
}

func (r *Round) table() (lines []string) {
	repos := r.current.GetRepos()
	done, thisRound := 0, 0
	for _, repo := range repos {
		switch {
		case repo.GetState() > campaign.Running:
			done++
			if repo.GetRound() == r.current.GetRound() {
				thisRound++
			}
		case repo.GetState() == campaign.Running && len(lines) < fewRows:
			lines = append(lines, fmt.Sprintf("%s %s %4s  %s", draw.Pad(repoName(repo), 32), repoState(repo.GetState()),
				draw.Duration(time.Since(r.began[repo.GetTask()])), draw.Faint.On(draw.Line(repo.GetTask()))))
		}
	}
	progress := bar(done, len(repos)) + "  " + spending(cmp.Or(r.current, &pb.Campaign{CostUsd: new(0.0)}))
	if thisRound > 0 && done < len(repos) {
		each := time.Since(r.current.GetStartedAt().AsTime()) / time.Duration(thisRound)
		progress += "  about " + draw.Duration(each*time.Duration(len(repos)-done)+time.Second) + " left"
	}
	if until := r.current.GetIdleUntil(); until != nil {
		progress = "It looks again in " + draw.Duration(max(0, time.Until(until.AsTime())).Truncate(time.Second)) + ".  " + spending(r.current)
	}
	return append(lines, progress, repoTally(repos))
}

// Close takes the table off the screen.
func (r *Round) Close() { r.stop() }
