package bus

import (
	"strconv"
	"strings"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	logPrefix   = "errand.log."
	feedPrefix  = "errand.feed."
	jobsPrefix  = "errand.jobs."
	blobsPrefix = "errand.blobs."
	livePrefix  = "errand.live."
	pingPrefix  = "errand.ping."
	toolsPrefix = "errand.tools."
	// leadPrefix takes the lead's tool calls, so that a worker cannot borrow its grant.
	leadPrefix = "errand.lead."
	gatePrefix = "errand.gate."
	// submitSubject is where coordinators and toolhosts take jobs from users whom NATS names.
	submitSubject = "errand.submit"
	// presenceSubject is answered by every role. It has the form of a pool's ping, which is all that a worker may hear.
	presenceSubject = pingPrefix + runJobs + ".+all"

	privatePrefix = "private-"
	maxTokenBytes = 64
)

// Subject is one subject of the log, or a filter over several.
type Subject string

// Filters over every task.
const (
	Everything   Subject = logPrefix + ">"
	AllClosings  Subject = logPrefix + "*.index"
	AllProposals Subject = logPrefix + "*.proposal.*"
	AllChecks    Subject = logPrefix + "*.check.*"
	AllQuestions Subject = logPrefix + "*.question.*"
	AllLeads     Subject = logPrefix + "*.lead.*"
	AllRewinds   Subject = logPrefix + "*.rewind"
	AllCampaigns Subject = logPrefix + "*.campaign.*"
)

// TaskLog is everything about one task.
func TaskLog(task string) Subject { return Subject(logPrefix + token(task) + ".>") }

// LeadJournal is the task's own journal.
func LeadJournal(task string) Subject { return subject(task, "lead", ids.Lead(task)) }

// JournalOf is the journal of any run, the lead included.
func JournalOf(task, run string) Subject {
	if run == ids.Lead(task) {
		return LeadJournal(task)
	}
	return RunJournal(task, run)
}

// RunJournal is a sub-agent's journal.
func RunJournal(task, run string) Subject { return subject(task, "run", run) }

// Submission holds who submitted a task, or one round of a campaign. A task's round is zero.
func Submission(task string, round int32) Subject {
	return subject(task, "submission", strconv.Itoa(int(round)))
}

// Grant holds what a run may do.
func Grant(task, run string) Subject { return subject(task, "grant", run) }

// Grants is all of a task's grants.
func Grants(task string) Subject { return Subject(logPrefix + token(task) + ".grant.*") }

// Inbox holds what a run or a check is told.
func Inbox(task, run string) Subject { return subject(task, "inbox", run) }

// Inboxes is all of a task's inboxes.
func Inboxes(task string) Subject { return Subject(logPrefix + token(task) + ".inbox.*") }

// Proposal holds one proposal's states.
func Proposal(task, id string) Subject { return subject(task, "proposal", id) }

// Proposals is the states of all of a task's proposals.
func Proposals(task string) Subject { return Subject(logPrefix + token(task) + ".proposal.*") }

// Check holds one execution of a check.
func Check(task, id string) Subject { return subject(task, "check", id) }

// Checks is all of a task's executions of checks and commands.
func Checks(task string) Subject { return Subject(logPrefix + token(task) + ".check.*") }

// Question holds the states of one question to a person.
func Question(task, id string) Subject { return subject(task, "question", id) }

// Access holds what people have granted to a conversation.
func Access(conversation string) Subject { return Subject(logPrefix + token(conversation) + ".access") }

// Rewind holds the mark of a task that a person has taken back.
func Rewind(task string) Subject { return Subject(logPrefix + token(task) + ".rewind") }

// Closing holds a task's last event.
func Closing(task string) Subject { return Subject(logPrefix + token(task) + ".index") }

// Intents holds what a workspace's gate was about to do.
func Intents(workspace string) Subject {
	return Subject(logPrefix + "ws_" + ids.Digest(workspace) + ".intent")
}

// Commits holds the intents of a task that has a checkout, and so no folder to share with others.
func Commits(task string) Subject { return Subject(logPrefix + token(task) + ".intent") }

const journalOfCampaign = "journal"

// CampaignLog is a campaign's journal and publications.
func CampaignLog(id string) Subject { return Subject(logPrefix + token(id) + ".campaign.*") }

// CampaignJournal holds a campaign's rounds, and the states of its repositories.
func CampaignJournal(id string) Subject { return subject(id, "campaign", journalOfCampaign) }

// Publications holds what was published of one repository of a campaign.
func Publications(id, repository string) Subject {
	return subject(id, "campaign", ids.Digest(repository))
}

// RoundInbox holds what one round of a campaign is told.
func RoundInbox(id string, round int32) Subject { return Inbox(id, RoundID(round)) }

// RoundID names a round's inbox, as a run's id names its own.
func RoundID(round int32) string { return "round-" + strconv.Itoa(int(round)) }

func subject(task, kind, id string) Subject {
	return Subject(logPrefix + token(task) + "." + kind + "." + token(id))
}

// ValidName reports whether a pool or a workspace may have this name.
func ValidName(name string) bool {
	return len(name) > 0 && len(name) <= maxTokenBytes && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// token makes any text one token of a subject, since NATS obeys dots and wildcards.
func token(text string) string {
	if ValidName(text) {
		return text
	}
	return "x_" + ids.Digest(text)
}

// route returns the token under which a queue or a workspace is served.
func (b *Bus) route(name string) string {
	switch {
	case b.private == "" || IsCheckout(name): // only one toolhost at a time has that
		return token(name)
	case name == Repositories:
		return b.private + "-repositories"
	}
	return b.private
}

// split returns a log subject's task, kind and last token.
func (s Subject) split() (task, kind, id string) {
	task, rest, _ := strings.Cut(strings.TrimPrefix(string(s), logPrefix), ".")
	kind, id, _ = strings.Cut(rest, ".")
	return task, kind, id
}

// labelEvent labels an event by where it was stored, and empties one that has no
// business there. Only its subject says who could have written an event.
func labelEvent(event *pb.Event, at Subject, sequence uint64) {
	task, kind, id := at.split()
	event.Sequence, event.Task, event.Run = sequence, task, id
	var fits bool
	switch kind {
	case "run":
		event.Source, fits = pb.Source_SOURCE_RUN, inJournal(event) && id != ids.Lead(task)
	case "lead":
		event.Source, fits = pb.Source_SOURCE_LEAD, inJournal(event) || event.GetTaskOpened() != nil || event.GetScripted() != nil
	case "submission":
		event.Source, event.Run, fits = pb.Source_SOURCE_SUBMISSION, "", event.GetSubmitted() != nil
	case "grant":
		event.Source, fits = pb.Source_SOURCE_GRANT, event.GetGrant() != nil
	case "inbox":
		event.Source, fits = pb.Source_SOURCE_INBOX, event.GetStop() != nil || event.GetSteer() != nil || event.GetLeave() != nil || event.GetFunding() != nil
	case "index":
		event.Source, fits = pb.Source_SOURCE_INDEX, event.GetTaskClosed() != nil
	case "proposal":
		event.Source, event.Run, fits = pb.Source_SOURCE_PROPOSAL, event.GetProposal().GetRun(), event.GetProposal() != nil
	case "check":
		event.Source, event.Run, fits = pb.Source_SOURCE_CHECK, event.GetCheck().GetRun(), event.GetCheck() != nil
	case "question":
		event.Source, event.Run, fits = pb.Source_SOURCE_QUESTION, event.GetQuestion().GetRun(), event.GetQuestion() != nil
	case "access":
		event.Source, fits = pb.Source_SOURCE_ACCESS, event.GetAccess() != nil
	case "rewind":
		event.Source, fits = pb.Source_SOURCE_REWIND, event.GetRewound() != nil
	case "campaign":
		event.Source, event.Run, fits = pb.Source_SOURCE_PUBLICATION, "", event.GetPublication() != nil
		if id == journalOfCampaign {
			event.Source, fits = pb.Source_SOURCE_CAMPAIGN, inCampaignJournal(event)
		}
	case "intent":
		event.Source, event.Task, fits = pb.Source_SOURCE_GATE, "", event.GetIntent() != nil || event.GetIntentSettled() != nil
	}
	if !fits {
		event.Kind = nil
	}
}

func inJournal(event *pb.Event) bool {
	switch event.GetKind().(type) {
	case *pb.Event_RunStarted, *pb.Event_Claimed, *pb.Event_Released, *pb.Event_ModelChosen, *pb.Event_Quote, *pb.Event_Heard, *pb.Event_Replied,
		*pb.Event_ToolsRan, *pb.Event_Retried, *pb.Event_Compacted, *pb.Event_Notice, *pb.Event_RunFinished, *pb.Event_DraftProposed:
		return true
	}
	return false
}

func inCampaignJournal(event *pb.Event) bool {
	switch event.GetKind().(type) {
	case *pb.Event_Claimed, *pb.Event_Released, *pb.Event_RoundOpened, *pb.Event_Repo, *pb.Event_RoundEnded, *pb.Event_Idle:
		return true
	}
	return false
}
