package web

import (
	"context"
	"net/http"
	"strconv"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// file is a proposal as the page lists it. A change can have thousands, so it leaves out what is empty and what comes with the diff.
type file struct {
	ID       string      `json:"id"`
	Revision int32       `json:"revision"`
	Task     string      `json:"task"`
	Run      string      `json:"run"`
	Path     string      `json:"path"`
	State    string      `json:"state"`
	Kind     review.Kind `json:"kind"`
	Rank     int         `json:"rank"`
	Added    int32       `json:"added,omitempty"`
	Removed  int32       `json:"removed,omitempty"`
	// Detail is what the counts of lines do not tell, such as "binary".
	Detail    string   `json:"detail,omitempty"`
	Flags     []string `json:"flags,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	DecidedBy string   `json:"decidedBy,omitempty"`
	Folded    bool     `json:"folded,omitempty"`
	ByCommand bool     `json:"byCommand,omitempty"`
	Inherited bool     `json:"inherited,omitempty"`
	Merged    bool     `json:"merged,omitempty"`
	Amended   bool     `json:"amended,omitempty"`
	// Blocked says that a required check has failed on it, and Twin that it is the old half of a move, which is not listed.
	Blocked bool `json:"blocked,omitempty"`
	Twin    bool `json:"twin,omitempty"`
}

func fileOf(proposal *pb.Proposal) file {
	described := review.FileOf(proposal)
	listed := file{
		ID: proposal.GetId(), Revision: proposal.GetRevision(), Task: proposal.GetTask(), Run: text.Visible(proposal.GetRun()), Path: text.Visible(proposal.GetPath()),
		State: report.State(proposal.GetState()), Kind: described.Kind, Rank: described.Rank(), Added: proposal.GetAddedLines(), Removed: proposal.GetRemovedLines(),
		Detail: text.Visible(described.Detail()), Flags: described.Flags, DecidedBy: text.Visible(proposal.GetDecidedBy()),
		Folded: described.Folded, ByCommand: proposal.GetByCommand(), Inherited: proposal.GetInherited(), Merged: proposal.GetReplaces() != "",
		Amended: proposal.GetAmendment() != nil, Blocked: taskstate.BlockedByCheck(proposal), Twin: proposal.GetMovedTo() != "" && proposal.GetConflict() == nil,
	}
	if proposal.GetReasonCode() != pb.ReasonCode_REASON_CODE_NOT_ALLOWED { // that goes without saying
		listed.Reason = text.Visible(proposal.GetReason())
	}
	return listed
}

func filesOf(proposals []*pb.Proposal) []file {
	files := make([]file, len(proposals))
	for i, proposal := range proposals {
		files[i] = fileOf(proposal)
	}
	return files
}

// A page of a diff ends at whichever of its limits comes first. The first is short, since a change shows many at once.
const (
	firstPageLines = 400
	pageLines      = 2000
	pageBytes      = 512 << 10
)

// diff is a page of one proposal's diff.
type diff struct {
	File   file          `json:"file"`
	Checks shown         `json:"checks"`
	Lines  []review.Line `json:"lines"`
	// Total counts the lines of all pages, and Hunks those that can be taken or left one by one.
	Total int `json:"total"`
	Hunks int `json:"hunks"`
	// Allowable says that allowing its path would spare the next question, and Settleable that a conflict offers more than a rejection.
	Allowable  bool `json:"allowable"`
	Editable   bool `json:"editable"`
	Settleable bool `json:"settleable"`
}

func (s *Server) diff(w http.ResponseWriter, r *http.Request) {
	query(func(ctx context.Context, id string) (diff, error) {
		if err := requireProposals(id); err != nil {
			return diff{}, err
		}
		patch, err := s.client.Patch(ctx, id)
		from, _ := strconv.Atoi(r.FormValue("from")) // the first page needs none
		return pageOf(patch, from), err
	})(w, r)
}

func pageOf(patch *pb.Patch, from int) diff {
	proposal, lines := patch.GetProposal(), review.Lines(patch)
	from = min(max(0, from), len(lines))
	to, room, most := from, pageBytes, pageLines
	if from == 0 {
		most = firstPageLines
	}
	for ; to < min(len(lines), from+most) && room > 0; to++ {
		room -= len(lines[to].Text)
	}
	review.Style(proposal.GetPath(), lines[from:to])
	described := review.FileOf(proposal)
	return diff{
		File: fileOf(proposal), Checks: shown{&pb.RunList{Checks: proposal.GetChecks()}}, Lines: append([]review.Line{}, lines[from:to]...),
		Total: len(lines), Hunks: review.Hunks(described, lines),
		Allowable: taskstate.Allowable(proposal), Editable: review.Editable(described), Settleable: proposal.GetConflict() != nil,
	}
}
