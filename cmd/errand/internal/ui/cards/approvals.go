package cards

import (
	"context"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// leadWakes is how long after a decision a report may still say that only a person is awaited.
const leadWakes = time.Second

// approvals is the queue of proposals that await the user.
type approvals struct {
	order []string
	// latest has each proposal's newest revision, from a report or from the answer to a decision.
	latest map[string]*pb.Proposal
	// offered have been on show, postponed are for later, and deciding await the gate's answer.
	offered, postponed, deciding map[string]bool

	decidedAt time.Time
	// flowing goes on to the next approval as soon as there is one.
	flowing bool
	left    bool
}

func newApprovals() approvals {
	return approvals{latest: map[string]*pb.Proposal{}, offered: map[string]bool{}, postponed: map[string]bool{}, deciding: map[string]bool{}}
}

func (a *approvals) learn(proposals []*pb.Proposal) {
	for _, proposal := range proposals {
		known := a.latest[proposal.GetId()]
		if known == nil {
			a.order = append(a.order, proposal.GetId())
		}
		if proposal.GetRevision() >= known.GetRevision() {
			a.latest[proposal.GetId()] = proposal
		}
	}
}

// waiting returns those that are postponed, or those that are not.
func (a *approvals) waiting(postponed bool) []*pb.Proposal {
	var waiting []*pb.Proposal
	for _, id := range a.order {
		if taskstate.AwaitsApproval(a.latest[id]) && !a.deciding[id] && a.postponed[id] == postponed {
			waiting = append(waiting, a.latest[id])
		}
	}
	return waiting
}

// next returns the one to review next, if any. Postponed ones come round again when no other is left.
func (a *approvals) next() []*pb.Proposal {
	if len(a.waiting(false)) == 0 {
		clear(a.postponed)
	}
	return a.first(a.waiting(false))
}

// first returns the first of some proposals or, if its run has many, all of them: nobody approves those one by one.
func (a *approvals) first(waiting []*pb.Proposal) []*pb.Proposal {
	if len(waiting) == 0 {
		return nil
	}
	if together := a.ofRun(waiting[0].GetRun()); len(together) > report.MaxListed {
		return together
	}
	return waiting[:1]
}

// withPartners adds the other half of each move, since the two are decided as one.
func (a *approvals) withPartners(proposals []*pb.Proposal) (whole []*pb.Proposal) {
	added := map[string]bool{}
	for _, proposal := range proposals {
		for _, half := range []*pb.Proposal{proposal, a.latest[proposal.GetPartner()]} {
			if taskstate.AwaitsApproval(half) && !added[half.GetId()] {
				whole, added[half.GetId()] = append(whole, half), true
			}
		}
	}
	return whole
}

// ofRun returns all of a run's that wait.
func (a *approvals) ofRun(run string) []*pb.Proposal {
	return slices.DeleteFunc(append(a.waiting(false), a.waiting(true)...), func(proposal *pb.Proposal) bool { return proposal.GetRun() != run })
}

// attend keeps the review in step with the queue. A diff takes the screen unasked
// only from the board, and only when the task has nothing else left to do.
func (m *model) attend() tea.Cmd {
	a := &m.approvals
	if m.review != nil {
		m.refreshReview()
	}
	if m.review != nil || m.prompt != nil || len(a.deciding) > 0 {
		return nil
	}
	waiting, flowing := a.waiting(false), a.flowing
	a.flowing = false
	fresh := slices.ContainsFunc(waiting, func(proposal *pb.Proposal) bool { return !a.offered[proposal.GetId()] })
	switch {
	case len(waiting) > 0 && (flowing || fresh && m.report.GetAwaitsPerson() && m.narration == nil):
		return m.openReview(a.first(waiting))
	case len(waiting) == 0 && len(a.waiting(true)) > 0 && m.report.GetAwaitsPerson() && !a.left && m.now.Sub(a.decidedAt) > leadWakes:
		a.left = true
		return request("", func() error { return m.client.Leave(m.ctx, m.task) })
	}
	return nil
}

type decidedMsg struct {
	ids     []string
	changed *pb.ProposalList
	err     error
}

// decide sends a decision on the proposals on show, by their own ids and revisions: a run's id could take in others.
func (m *model) decide(shown *review, decision func(context.Context, ...string) (*pb.ProposalList, error)) tea.Cmd {
	var ids, seen []string
	for _, proposal := range shown.proposals {
		ids, seen = append(ids, proposal.GetId()), append(seen, client.Seen(proposal))
		m.approvals.deciding[proposal.GetId()] = true
	}
	m.review, m.approvals.flowing = nil, true
	return func() tea.Msg {
		changed, err := decision(m.ctx, seen...)
		return decidedMsg{ids, changed, err}
	}
}

func (m *model) decided(msg decidedMsg) {
	for _, id := range msg.ids {
		delete(m.approvals.deciding, id)
	}
	m.approvals.learn(msg.changed.GetProposals())
	m.approvals.decidedAt = m.now
	if msg.err != nil {
		m.notice = failed(msg.err)
		return
	}
	var results []string
	if settled := msg.changed.GetNotice(); settled != "" {
		results = append(results, draw.Line(settled))
	}
	for _, group := range report.Groups(msg.changed.GetProposals()) {
		results = append(results, draw.Files(group)+" "+draw.State(group[0].GetState()))
	}
	m.notice = notice{text: strings.Join(results, ", ")}
}

func (m *model) approvalsLine() []string {
	a := &m.approvals
	waiting, postponed := a.waiting(false), a.waiting(true)
	var line string
	switch {
	case len(a.deciding) > 0:
		return []string{"  " + m.spinner() + " sending the decision on " + text.Count(len(a.deciding), "file")}
	case len(waiting) > 0:
		line = " " + draw.Magenta.With(draw.Bold).With(draw.Reverse).On(" "+text.Count(len(waiting), "approval")+" waiting ")
		for _, proposal := range waiting[:min(len(waiting), m.width)] {
			line += " " + draw.Name(proposal.GetPath())
		}
	case len(postponed) > 0:
		line = "  " + text.Count(len(postponed), "approval") + " left for later"
	default:
		return nil
	}
	return []string{spread(line, draw.Keys("a", "review")+" ", m.width, blanks)}
}
