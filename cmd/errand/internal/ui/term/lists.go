package term

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Runs lists runs and running checks, of one workspace or, if it is empty, of all.
func (p *Printer) Runs(list *pb.RunList, workspace string) {
	rows := table{head: []string{"RUN", "TASK", "AGENT", "STATUS", "STEPS", "AGE", "BRIEF"}, prose: true}
	for _, run := range list.GetRuns() {
		note := draw.Line(run.GetWaiting())
		if run.GetStatus() == pb.Status_STATUS_INTERRUPTED {
			note = "carry on with " + draw.Bold.On("errand resume "+draw.Line(run.GetTask()))
		}
		rows.add([]string{
			draw.Line(run.GetId()), draw.Line(run.GetTask()), draw.Line(run.GetAgent()), draw.StatusOrOutcome(run.GetStatus(), run.GetOutcome()),
			fmt.Sprintf("%5d", run.GetSteps()), age(cmp.Or(run.GetQueuedAt(), run.GetStartedAt())), draw.Line(run.GetDescription()),
		}, note, why(run))
	}
	for _, check := range list.GetChecks() {
		var preview string
		if ports := check.GetPorts(); len(ports) > 0 {
			preview = "listens on " + report.Ports(ports) + ". To open it: " + draw.Bold.On(fmt.Sprintf("errand forward %s %d", draw.Line(check.GetTask()), ports[0]))
		}
		rows.add([]string{
			draw.Line(check.GetId()), draw.Line(check.GetTask()), "(" + strings.Fields(report.Execution(check))[0] + ")", draw.Cyan.On(report.CheckState(check.GetState())),
			"", age(check.GetStartedAt()), "",
		}, draw.Line(report.Execution(check)+" on the files of "+check.GetRun()), preview)
	}
	if len(rows.rows) == 0 {
		p.err("Nothing is running" + within(workspace))
	}
	p.out(rows.lines(p.outScreen.width())...)
}

// within ends a sentence with the workspace, so that a listing in the wrong folder is no all-clear.
func within(workspace string) string {
	if workspace == "" {
		return "."
	}
	return " in the workspace " + draw.Name(workspace)
}

func age(since *timestamppb.Timestamp) string {
	if since == nil {
		return "-"
	}
	return draw.Duration(time.Since(since.AsTime()))
}

// Agents lists a workspace's agents, and the files that were passed over.
func (p *Printer) Agents(catalog *pb.Catalog) {
	width := p.outScreen.width()
	var blocks [][]string
	for _, agent := range catalog.GetAgents() {
		lines := []string{draw.Bold.On(draw.Line(agent.GetName())) + gap + draw.Faint.On(cmp.Or(draw.Name(agent.GetPath()), "built in"))}
		if description := agent.GetDescription(); description != "" {
			lines = append(lines, draw.Hang(gap, draw.Line(text.Brief(description, 2*briefBytes)), width)...)
		}
		lines = append(lines, draw.Hang(draw.Faint.On("  tools: "), cmp.Or(draw.Line(strings.Join(agent.GetTools(), ", ")), "none"), width)...)
		lines = append(lines, draw.Faint.On("  model: ")+cmp.Or(draw.Line(agent.GetModel()), "the task's"))
		blocks = append(blocks, append(lines, warnings(gap, agent.GetWarnings(), width)...))
	}
	p.out(sections(append(blocks, skipped(catalog, width), warnings("", catalog.GetWarnings(), width))...)...)
}

func warnings(margin string, raw []string, width int) []string {
	var lines []string
	for _, warning := range raw {
		lines = append(lines, draw.Hang(margin+draw.Yellow.With(draw.Bold).On("warning:")+" ", draw.Line(warning), width)...)
	}
	return lines
}

// Stats prints how each agent has fared with each model.
func (p *Printer) Stats(stats *pb.Stats) {
	if len(stats.GetRows()) == 0 {
		p.err("No task has ended yet.")
	}
	width := p.outScreen.width()
	var blocks [][]string
	for _, row := range stats.GetRows() {
		outcomes := draw.Tally{
			pb.Outcome_OUTCOME_DELIVERED: int(row.GetDelivered()), pb.Outcome_OUTCOME_EMPTY: int(row.GetEmpty()),
			pb.Outcome_OUTCOME_PARTIAL: int(row.GetPartial()), pb.Outcome_OUTCOME_CANCELLED: int(row.GetCancelled()),
			pb.Outcome_OUTCOME_FAILED: int(row.GetFailed()),
		}
		lines := []string{draw.Bold.On(draw.Line(row.GetAgent())) + gap + draw.Line(row.GetModel())}
		if version := row.GetVersion(); version != "" {
			lines[0] += gap + draw.Faint.On("errand "+draw.Line(version))
		}
		lines = append(lines, draw.Hang(gap, text.Count(row.GetRuns(), "run")+": "+outcomes.String(), width)...)
		lines = append(lines, draw.Hang(gap, fmt.Sprintf("steps: median %d, most %d; tokens: %s", row.GetMedianSteps(), row.GetMaxSteps(),
			draw.Tokens(row.GetInputTokens(), row.GetCachedTokens(), row.GetOutputTokens())), width)...)
		blocks = append(blocks, append(lines, draw.Hang(gap, "cost: "+costOf(row), width)...))
	}
	people := table{head: []string{"PERSON", "RUNS", "DELIVERED", "TOKENS", "COST"}}
	for _, row := range stats.GetPeople() {
		people.add([]string{
			cmp.Or(draw.Line(row.GetSubmittedBy()), "(no name)"), fmt.Sprint(row.GetRuns()), fmt.Sprint(row.GetDelivered()),
			draw.Amount(row.GetInputTokens() + row.GetOutputTokens()), costOf(row),
		})
	}
	blocks = append(blocks, people.lines(width))
	if rows := stats.GetRows(); len(rows) > 1 {
		blocks = append(blocks, []string{draw.Bold.On("Total cost") + gap + costOf(rows...)})
	}
	p.out(sections(append(blocks, warnings("", stats.GetWarnings(), width))...)...)
}

func costOf(rows ...*pb.StatsRow) string {
	var sum *float64
	var unpriced int32
	for _, row := range rows {
		unpriced += row.GetUnpricedRuns()
		if row.CostUsd != nil {
			sum = new(*cmp.Or(sum, new(0.0)) + row.GetCostUsd())
		}
	}
	if sum != nil && unpriced > 0 {
		return draw.Cost(sum) + ", and " + text.Count(unpriced, "run") + " with no price"
	}
	return draw.Cost(sum)
}

// Diagnosis prints what doctor found.
func (p *Printer) Diagnosis(diagnosis *pb.Diagnosis) {
	partWidth := 0
	for _, finding := range diagnosis.GetFindings() {
		partWidth = max(partWidth, draw.Width(draw.Line(finding.GetPart())))
	}
	partWidth = min(partWidth, p.outScreen.width()/4) // one long name must not squeeze every detail
	var lines []string
	for _, finding := range diagnosis.GetFindings() {
		mark := draw.Green.On("ok  ")
		switch {
		case finding.GetWarning():
			mark = draw.Yellow.On("note")
		case finding.GetSkipped():
			mark = draw.Yellow.On("skip")
		case !finding.GetOk():
			mark = draw.Red.With(draw.Bold).With(draw.Reverse).On("FAIL")
		}
		lead := mark + gap + draw.Pad(draw.Line(finding.GetPart()), partWidth) + gap
		lines = append(lines, draw.Hang(lead, strings.TrimSpace(draw.Prose(finding.GetDetail())), p.outScreen.width())...)
	}
	p.out(lines...)
}

// Pruned says what prune erased, and what it had to keep.
func (p *Printer) Pruned(pruned *pb.Pruned) {
	lines := []string{"Erased " + text.Count(len(pruned.GetTasks()), "task") + "."}
	if campaigns := pruned.GetCampaigns(); len(campaigns) > 0 {
		lines = append(lines, "Erased "+text.Count(len(campaigns), "campaign")+": "+draw.Line(text.List(campaigns, fewRows))+".")
	}
	for _, task := range pruned.GetKept() {
		lines = append(lines, "Kept "+draw.Line(task)+": it has an undecided proposal or an unpublished commit.")
	}
	p.out(lines...)
}

// Executions lists a task's commands and checks.
func (p *Printer) Executions(list *pb.RunList) {
	rows := table{head: []string{"ID", "RUN", "STATE", "WHAT"}}
	for _, check := range list.GetChecks() {
		rows.add([]string{draw.Line(check.GetId()), draw.Line(check.GetRun()), report.CheckState(check.GetState()), draw.Line(report.Execution(check))})
	}
	if len(rows.rows) == 0 {
		p.err("No command or check was run.")
	}
	p.out(rows.lines(p.outScreen.width())...)
}

// Output prints what a command or a check printed.
func (p *Printer) Output(output *pb.Output) {
	p.err(draw.Check(output.GetCheck()))
	_, _ = io.WriteString(p.Out, text.Visible(output.GetText()))
}
