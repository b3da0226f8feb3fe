// Package format1 reads events that were stored in format 1. The log is never rewritten, since
// subscribers and journals refer to its sequences, so each event is upgraded as it is read.
//
// The sentences here are those that format 1 stored. They must not follow changes to errand's wording.
package format1

import (
	_ "embed"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Upgrade fills in what format 1 left out of an event. It leaves a later event as it is.
func Upgrade(event *pb.Event) {
	switch kind := event.GetKind().(type) {
	case *pb.Event_TaskOpened:
		upgradeOpening(kind.TaskOpened)
	case *pb.Event_RunStarted:
		upgradeStart(kind.RunStarted)
	case *pb.Event_Grant:
		if kind.Grant.GetConversation() == "" {
			kind.Grant.Conversation = event.GetTask()
		}
	case *pb.Event_ToolsRan:
		for _, result := range kind.ToolsRan.GetResults() {
			if result.GetDrafted() != nil {
				result.Changes, result.Drafted = append(result.Changes, result.GetDrafted()), nil
			}
		}
	case *pb.Event_Notice:
		if strings.HasPrefix(kind.Notice.GetText(), "the history grew but the server counted no more input tokens") {
			kind.Notice.HistoryDropped = true
		}
	case *pb.Event_Proposal:
		upgradeProposals(kind.Proposal)
	case *pb.Event_Intent:
		if kind.Intent.GetConversation() == "" {
			kind.Intent.Conversation = kind.Intent.GetTask()
		}
		upgradeProposals(kind.Intent.GetProposals()...)
	case *pb.Event_TaskClosed:
		if kind.TaskClosed.GetConversation() == "" {
			kind.TaskClosed.Conversation = kind.TaskClosed.GetId()
		}
		upgradeProposals(kind.TaskClosed.GetProposals()...)
	case *pb.Event_Repo:
		if kind.Repo.GetError() == "the budget ran out before it was done" {
			kind.Repo.OverBudget = true
		}
	}
}

func upgradeOpening(opened *pb.TaskOpened) {
	if catalog := opened.GetCatalog(); len(catalog.GetAgents()) > 0 && len(catalog.GetTools()) == 0 {
		catalog.Tools = unlistedTools(catalog.GetChecks())
	}
}

func upgradeStart(started *pb.RunStarted) {
	if len(started.GetTools()) > 0 && len(started.GetToolSpecs()) == 0 {
		started.ToolSpecs = unlistedTools(started.GetChecks())
	}
	if len(started.GetHistory()) > 0 {
		started.Previous = &pb.PreviousRun{UsedTool: slices.ContainsFunc(started.GetHistory(), func(turn *pb.Turn) bool {
			return turn.GetResult() != nil && !turn.GetResult().GetFailed()
		})}
	}
}

// upgradeProposals knows a proposal of format 1 by its lack of a conversation. Its task held a copy of all that it needs.
func upgradeProposals(proposals ...*pb.Proposal) {
	for _, proposal := range proposals {
		if proposal == nil || proposal.GetConversation() != "" {
			continue
		}
		proposal.Conversation = proposal.GetTask()
		switch reason := proposal.GetReason(); {
		case strings.HasPrefix(reason, "not committed: "):
			proposal.ReasonCode = pb.ReasonCode_REASON_CODE_NOT_COMMITTED
		case proposal.GetState() != pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL:
		case reason == "it is not on the allow-list":
			proposal.ReasonCode = pb.ReasonCode_REASON_CODE_NOT_ALLOWED
		case strings.HasSuffix(reason, "always needs a person"):
			proposal.ReasonCode = pb.ReasonCode_REASON_CODE_ALWAYS_ASKS
		}
	}
}

//go:embed tools.json
var toolsJSON []byte

// unlistedTools returns the specifications of the tools that the earliest stores name, and do not describe.
func unlistedTools(checks []string) []*pb.ToolSpec {
	catalog := new(pb.Catalog)
	if err := protojson.Unmarshal(toolsJSON, catalog); err != nil {
		panic(err) // the file is compiled in, and tested
	}
	for _, spec := range catalog.GetTools() {
		if spec.GetName() == "run_check" {
			spec.Description += " The checks: " + strings.Join(checks, ", ") + "."
		}
	}
	return catalog.GetTools()
}
