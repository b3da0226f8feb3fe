package term

import (
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Proposals lists undecided proposals under their tasks.
func (p *Printer) Proposals(list *pb.ProposalList, workspace string) {
	var tasks []string
	byTask := map[string][]*pb.Proposal{}
	for _, proposal := range list.GetProposals() {
		task := draw.Line(proposal.GetTask())
		if byTask[task] == nil {
			tasks = append(tasks, task)
		}
		byTask[task] = append(byTask[task], proposal)
	}
	if len(tasks) == 0 {
		p.err("No proposal is waiting" + within(workspace))
		return
	}
	var blocks [][]string
	for _, task := range tasks {
		blocks = append(blocks, append([]string{draw.Bold.On(task)}, proposalLines(byTask[task], p.outScreen.width())...))
	}
	p.out(sections(blocks...)...)
	id := "ID"
	if len(tasks) == 1 {
		id = tasks[0]
	}
	p.err(append([]string{""}, decisions(list.GetProposals(), id)...)...)
}

// Changed lists the proposals that a decision changed.
func (p *Printer) Changed(list *pb.ProposalList) {
	if notice := list.GetNotice(); notice != "" {
		p.Note(notice)
	}
	p.out(proposalLines(list.GetProposals(), p.outScreen.width())...)
}

func proposalLines(proposals []*pb.Proposal, width int) []string {
	list := table{head: []string{"PROPOSAL", "STATE", "LINES", "PATH"}}
	for _, group := range report.Groups(proposals) {
		proposal := group[0]
		state := strings.TrimSpace(draw.State(proposal.GetState()) + " " + draw.Line(report.Decider(proposal)))
		if len(group) > 1 {
			list.add([]string{draw.Line(proposal.GetRun()), state, "", draw.Line(report.Bulk(group))}, draw.Line(proposal.GetReason()))
			continue
		}
		reason := draw.Line(proposal.GetReason())
		if successor := draw.Line(proposal.GetSuccessor()); !strings.Contains(reason, successor) {
			reason = strings.TrimSpace(reason + " (see " + successor + ")")
		}
		var checks []string
		for _, check := range proposal.GetChecks() {
			checks = append(checks, draw.Check(check))
		}
		list.add([]string{draw.Line(proposal.GetId()), state, draw.Size(proposal), draw.Name(proposal.GetPath())},
			reason, strings.Join(checks, ", "))
	}
	return list.lines(width)
}

// Patches prints diffs: on a terminal for review, and elsewhere byte for byte, for git apply.
func (p *Printer) Patches(list *pb.PatchList) {
	if len(list.GetPatches()) == 0 {
		p.err("No file was changed.")
		return
	}
	if !p.outScreen.terminal() {
		p.rawPatches(list.GetPatches())
		return
	}
	var proposals []*pb.Proposal
	patches := map[*pb.Proposal]*pb.Patch{}
	for _, patch := range list.GetPatches() {
		proposals, patches[patch.GetProposal()] = append(proposals, patch.GetProposal()), patch
	}
	var blocks [][]string
	files := review.Files(proposals)
	if len(files) > 1 {
		blocks = append(blocks, draw.FileList(files, p.outScreen.width()))
	}
	for _, file := range files {
		if file.Folded && len(files) > 1 {
			blocks = append(blocks, []string{draw.Bold.On(draw.Name(file.GetPath())) + draw.Faint.On(" is generated. To read it: errand diff "+draw.Line(file.GetId()))})
		} else {
			blocks = append(blocks, draw.Patch(patches[file.Proposal], p.outScreen.width()))
		}
	}
	p.out(sections(blocks...)...)
}

func (p *Printer) rawPatches(patches []*pb.Patch) {
	var told []string // a run's proposals share their checks
	for _, patch := range patches {
		_, _ = p.Out.Write(patch.GetDiff())
		for _, check := range patch.GetProposal().GetChecks() {
			if notPassed(check) && !slices.Contains(told, check.GetId()) {
				told = append(told, check.GetId())
				p.err(draw.Name(patch.GetProposal().GetPath()) + ":")
				p.err(draw.Verdict(check, p.errScreen.width())...)
			}
		}
	}
}
