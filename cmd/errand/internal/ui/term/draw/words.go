package draw

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Amount returns a count in at most three digits, such as "950", "12.3k" or "1.2M".
func Amount(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	value, units := float64(n)/1000, "kMGTPE"
	for ; value >= 999.5; units = units[1:] {
		value /= 1000
	}
	if value >= 99.95 {
		return fmt.Sprintf("%.0f%c", value, units[0])
	}
	return fmt.Sprintf("%.1f%c", value, units[0])
}

// Duration returns a time span in its two largest units, such as "42s" or "3m05s".
func Duration(d time.Duration) string {
	switch s := int64(max(0, d) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 60*60:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 24*60*60:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

// Cost returns a cost. One that is unknown never reads as zero.
func Cost(usd *float64) string {
	if usd == nil {
		return "unknown"
	}
	return text.Dollars(*usd)
}

// Tokens returns counts such as "120k in (93% cached), 2k out".
func Tokens(input, cached, output int64) string {
	return fmt.Sprintf("%s in (%d%% cached), %s out", Amount(input), 100*cached/max(input, 1), Amount(output))
}

// Undelivered reports whether something has ended without delivering.
func Undelivered(outcome pb.Outcome) bool {
	return outcome != pb.Outcome_OUTCOME_UNSPECIFIED && outcome != pb.Outcome_OUTCOME_DELIVERED
}

// OutcomeInk returns an outcome's colour.
func OutcomeInk(outcome pb.Outcome) Ink {
	switch outcome {
	case pb.Outcome_OUTCOME_DELIVERED:
		return Green
	case pb.Outcome_OUTCOME_EMPTY, pb.Outcome_OUTCOME_PARTIAL:
		return Yellow
	case pb.Outcome_OUTCOME_FAILED:
		return Red
	}
	return Plain
}

// Outcome names an outcome. One short of delivery stands out even without colour.
func Outcome(outcome pb.Outcome) string {
	ink := OutcomeInk(outcome)
	if Undelivered(outcome) {
		ink = ink.With(Bold).With(Reverse)
	}
	return ink.On(report.Outcome(outcome))
}

// StatusOrOutcome names the outcome of a run or a task or, until it has one, its status.
func StatusOrOutcome(status pb.Status, outcome pb.Outcome) string {
	switch {
	case outcome != pb.Outcome_OUTCOME_UNSPECIFIED:
		return Outcome(outcome)
	case status == pb.Status_STATUS_INTERRUPTED:
		return Yellow.With(Bold).On(report.Status(status))
	case status == pb.Status_STATUS_RUNNING:
		return Cyan.On(report.Status(status))
	}
	return report.Status(status)
}

// Tally counts outcomes.
type Tally map[pb.Outcome]int

// String lists the outcomes that occur, such as "3 DELIVERED, 1 EMPTY".
func (t Tally) String() string {
	var parts []string
	for outcome := pb.Outcome_OUTCOME_DELIVERED; outcome <= pb.Outcome_OUTCOME_FAILED; outcome++ {
		if t[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", t[outcome], Outcome(outcome)))
		}
	}
	return strings.Join(parts, ", ")
}

// State names a proposal's state.
func State(state pb.ProposalState) string {
	ink := Plain
	switch state {
	case pb.ProposalState_PROPOSAL_STATE_APPLIED:
		ink = Green
	case pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL:
		ink = Magenta.With(Bold)
	case pb.ProposalState_PROPOSAL_STATE_CONFLICT, pb.ProposalState_PROPOSAL_STATE_WRITING, pb.ProposalState_PROPOSAL_STATE_FAILED:
		ink = Red.With(Bold).With(Reverse)
	}
	return ink.On(report.State(state))
}

// Size is [report.Extent] in colour.
func Size(proposal *pb.Proposal) string {
	lines := fmt.Sprintf("+%d -%d", proposal.GetAddedLines(), proposal.GetRemovedLines())
	kinds, counted := strings.CutSuffix(report.DescribeSize(proposal), lines)
	if !counted {
		return Yellow.On(Name(kinds))
	}
	if kinds != "" {
		kinds = Yellow.On(Name(strings.TrimSuffix(kinds, " "))) + " "
	}
	added, removed, _ := strings.Cut(lines, " ")
	return kinds + Green.On(added) + " " + Red.On(removed)
}

// Check sums up a check, such as "check test passed".
func Check(check *pb.Check) string {
	state := report.CheckState(check.GetState())
	switch check.GetState() {
	case pb.CheckState_CHECK_STATE_PASSED:
		state = Green.On(state)
	case pb.CheckState_CHECK_STATE_FAILED, pb.CheckState_CHECK_STATE_STOPPED:
		state = Red.With(Bold).With(Reverse).On(strings.ToUpper(state))
	}
	if check.GetDroppedChanges() {
		state += Yellow.On(", with changes dropped")
	}
	return Line(report.Execution(check)) + " " + state
}

// LineInk returns the colour of a kind of narration.
func LineInk(kind pb.LineKind) Ink {
	switch kind {
	case pb.LineKind_LINE_KIND_THINKING:
		return Faint.With(Italic)
	case pb.LineKind_LINE_KIND_OUTPUT:
		return Faint
	case pb.LineKind_LINE_KIND_CALL_FAILED:
		return Red
	case pb.LineKind_LINE_KIND_RETRY, pb.LineKind_LINE_KIND_TAKEOVER, pb.LineKind_LINE_KIND_NOTICE:
		return Yellow
	case pb.LineKind_LINE_KIND_PROPOSAL, pb.LineKind_LINE_KIND_STEERED:
		return Magenta
	case pb.LineKind_LINE_KIND_FINISHED:
		return Bold
	}
	return Plain
}

// Entry wraps safe text after a mark that tells its kind without colour.
func Entry(kind pb.LineKind, safe string, width int) []string {
	ink, lead := LineInk(kind), Mark(kind)
	const markWidth = 2
	lines := Wrap(safe, width-markWidth)
	for i, line := range lines {
		lines[i], lead = ink.On(Pad(lead, markWidth)+line), ""
	}
	return lines
}

// Mark returns the sign of a kind of narration.
func Mark(kind pb.LineKind) string {
	switch kind {
	case pb.LineKind_LINE_KIND_STARTED, pb.LineKind_LINE_KIND_STEERED:
		return "»"
	case pb.LineKind_LINE_KIND_THINKING:
		return "~"
	case pb.LineKind_LINE_KIND_TEXT:
		return "•"
	case pb.LineKind_LINE_KIND_CALL, pb.LineKind_LINE_KIND_CHECK:
		return "→"
	case pb.LineKind_LINE_KIND_CALL_FAILED:
		return "✗"
	case pb.LineKind_LINE_KIND_PROPOSAL:
		return "±"
	case pb.LineKind_LINE_KIND_FINISHED:
		return "■"
	case pb.LineKind_LINE_KIND_OUTPUT:
		return " "
	}
	return "!"
}

// SpinEvery is how often a spinner turns.
const SpinEvery = 125 * time.Millisecond

// Spinner returns the sign of something under way, as it is at a time.
func Spinner(now time.Time) string {
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return Cyan.On(string(frames[now.UnixMilli()/SpinEvery.Milliseconds()%int64(len(frames))]))
}

// Keys lists keys and what they do, given in pairs.
func Keys(pairs ...string) string {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, Bold.On(pairs[i])+" "+Faint.On(pairs[i+1]))
	}
	return " " + strings.Join(parts, "  ")
}

// KeyLines is [Keys] on as many lines as a width needs.
func KeyLines(width int, pairs ...string) (lines []string) {
	for len(pairs) > 0 {
		count := 2
		for count < len(pairs) && Width(Keys(pairs[:count+2]...)) <= width {
			count += 2
		}
		lines, pairs = append(lines, Keys(pairs[:count]...)), pairs[count:]
	}
	return lines
}

// Dotted joins the parts that are not empty.
func Dotted(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, " · ")
}

// Files names one proposal, or counts several.
func Files(proposals []*pb.Proposal) string {
	if len(proposals) == 1 {
		return Name(proposals[0].GetPath())
	}
	if slices.ContainsFunc(proposals, taskstate.IsAction) || slices.ContainsFunc(proposals, taskstate.IsGit) {
		return text.Count(len(proposals), "change")
	}
	return text.Count(len(proposals), "file")
}

// Tested says what ran after a task's last edit. It is empty if the task changed no file.
func Tested(task *pb.Report) string {
	summary, passed := report.Tested(task)
	if summary == "" || passed {
		return Line(summary)
	}
	return Yellow.On(Line(summary))
}
