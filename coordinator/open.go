package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/coordinator/internal/budget"
	"github.com/errand/errand/internal/agent/tool"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The limits of a task that sets none. Steps have no default limit.
const (
	DefaultMaxTokens = loop.DefaultMaxTokens
	DefaultMaxAgents = 100
	DefaultTimeout   = time.Hour
)

func withDefaults(request *pb.Task) *pb.Task {
	task := new(pb.Task)
	proto.Merge(task, request)
	limits := task.GetLimits()
	task.Pool, task.Conversation = cmp.Or(task.GetPool(), bus.DefaultPool), cmp.Or(task.GetConversation(), task.GetId())
	task.MayAsk = task.GetMayAsk() || task.GetAttended()
	task.Limits = &pb.Limits{
		Steps:   cmp.Or(limits.GetSteps(), loop.NoLimit),
		Tokens:  cmp.Or(limits.GetTokens(), DefaultMaxTokens),
		Agents:  cmp.Or(limits.GetAgents(), DefaultMaxAgents),
		Time:    durationpb.New(cmp.Or(limits.GetTime().AsDuration(), DefaultTimeout)),
		CostUsd: max(limits.GetCostUsd(), 0),
	}
	return task
}

// open freezes the workspace's agents and starts the task's first run, as far as an earlier holder has not.
func (t *task) open(ctx context.Context, lead *lead) error {
	// A recovered task cannot know which jobs got out, and a resumed one has new queues.
	for _, run := range read(t, (*taskstate.Fold).Running) {
		if read(t, func(fold *taskstate.Fold) bool { return fold.Own.Started != nil && run.Claims.Latest == nil }) {
			lead.undispatched[run.ID] = run.Started // it may have to see the lead's draft
		} else if err := t.dispatch(ctx, run.ID, run.Started); err != nil {
			return err
		}
	}
	if read(t, (*taskstate.Fold).Main) != nil {
		return nil
	}
	catalog, err := t.freeze(ctx)
	if err != nil || t.mailbox.Halt.Reason() != 0 || catalog.GetSkip() != "" {
		return err
	}
	if wanted, err := t.runScript(ctx); !wanted || err != nil {
		return err
	}
	agent, err := definitions.Find(catalog, cmp.Or(t.request.GetAgent(), definitions.Lead))
	if err != nil {
		return fmt.Errorf("%w: %w", taskstate.ErrCannotStart, err)
	}
	started := t.brief(catalog, agent, t.request.GetPrompt(), wholePrompt(t.request)+t.checkoutBrief())
	started.Compact, started.Command = t.request.GetCompact(), t.request.GetCommand()
	started.Verified = catalog.GetCheckout() != nil && !t.request.GetReadOnly()
	if t.isRemote() || started.GetCommand() != "" {
		started.Expects = pb.Expectation_EXPECTATION_ANSWER // the check says whether a repository needed no change
	}
	started.Attached, started.OutputSchema = len(t.request.GetAttachments()) > 0, t.request.GetOutputSchema()
	for _, attachment := range t.request.GetAttachments() {
		if image := attachment.GetImage(); image != nil {
			started.Images = append(started.Images, image)
		}
	}
	only := ids.Run(t.fold.ID, 0, 0)
	if started.GetLead() {
		only = t.fold.Own.ID
	}
	if err := t.followUp(ctx, only, started); err != nil {
		return err
	}
	if !started.GetLead() {
		if err := t.createRun(ctx, only, agent, started, nil); err != nil {
			return err
		}
		return t.dispatch(ctx, only, started)
	}
	if err := t.grant(ctx, t.fold.Own.ID, agent, nil); err != nil {
		return err
	}
	event := &pb.Event{Kind: &pb.Event_RunStarted{RunStarted: started}}
	if err := t.journal.Append(ctx, event); err != nil {
		return err
	}
	lead.state.Apply(event)
	return nil
}

// wholePrompt puts the request after its attachments, where a model heeds it most.
func wholePrompt(task *pb.Task) string {
	var prompt strings.Builder
	prompt.WriteString(report.Attached(task.GetAttachments()))
	prompt.WriteString(task.GetPrompt())
	if task.GetPlan() {
		prompt.WriteString("\n\nPlan this, and change nothing yet. Read what you need, then answer with a short plan: " +
			"the files to change and how, how you will test it, and what you are unsure of. I will approve it or ask for changes.")
	}
	if schema := task.GetOutputSchema(); schema != "" {
		fmt.Fprintf(&prompt, "\n\nA program reads your final answer. Do the work first. Then answer with JSON alone, which fits this JSON Schema:\n%s", schema)
	}
	return prompt.String()
}

func (t *task) freeze(ctx context.Context) (*pb.Catalog, error) {
	if opened := read(t, func(fold *taskstate.Fold) *pb.TaskOpened { return fold.Opened }); opened != nil {
		if t.request.GetCheckout() != nil && opened.GetCatalog().GetCheckout() == nil && opened.GetCatalog().GetSkip() == "" && t.mailbox.Halt.Reason() == 0 {
			return nil, fmt.Errorf("%w: the repository could not be checked out", taskstate.ErrCannotStart)
		}
		return opened.GetCatalog(), nil
	}
	// Nothing has been done yet, so a stop need not wait for an absent toolhost.
	asking, cancel := contexts.Until(ctx, t.mailbox.Halt.Now())
	defer cancel()
	describe := &pb.Describe{Untrusted: t.request.GetUntrusted(), Checkout: t.request.GetCheckout(), NoAgents: t.request.GetPrompt() == "", Agent: t.request.GetAgent()}
	describe.Pushes = t.isRemote() && !t.request.GetReadOnly()
	describe.Checkout = proto.CloneOf(describe.GetCheckout())
	if describe.GetCheckout() != nil {
		describe.Checkout.Title = report.Title(t.request) // for the repository's commit-msg hook
	}
	response, err := t.gate(asking, &pb.GateRequest{Operation: &pb.GateRequest_Describe{Describe: describe}})
	if err != nil && (ctx.Err() != nil || asking.Err() == nil) {
		return nil, err
	}
	catalog := cmp.Or(response.GetCatalog(), new(pb.Catalog))
	if t.request.GetReadOnly() {
		definitions.MakeReadOnly(catalog)
	}
	if !t.request.GetMayAsk() {
		definitions.WithoutQuestions(catalog)
	}
	definitions.Narrow(catalog, t.request.GetAgent())
	opened := &pb.TaskOpened{Task: t.request, Catalog: catalog}
	if err := t.journal.Append(ctx, &pb.Event{Kind: &pb.Event_TaskOpened{TaskOpened: opened}}); err != nil {
		return nil, err
	}
	if response.GetRefusal() != "" {
		return nil, fmt.Errorf("%w: %s", taskstate.ErrCannotStart, response.GetRefusal())
	}
	return catalog, nil
}

// brief writes out all that a run is given, its stop policy included.
func (t *task) brief(catalog *pb.Catalog, agent *pb.Agent, description, prompt string) *pb.RunStarted {
	request := t.request
	started := &pb.RunStarted{
		Agent: agent.GetName(), Lead: agent.GetName() == definitions.Lead, Description: report.Label(description),
		Workspace: request.GetWorkspace(), Pool: cmp.Or(agent.GetPool(), request.GetPool()),
		Instructions: definitions.Instructions(catalog, agent, request.GetAllow()), Prompt: prompt,
		Tools: agent.GetTools(), Checks: catalog.GetChecks(), Expects: agent.GetExpects(),
		Model:    &pb.ModelRequest{Name: request.GetModel(), ContextWindow: request.GetContextWindow(), IdleTimeout: request.GetIdleTimeout()},
		MaxSteps: cmp.Or(agent.GetMaxSteps(), loop.NoLimit), MaxTokens: request.GetLimits().GetTokens(), MaxCostUsd: request.GetLimits().GetCostUsd(),
		Metered: budget.Metered(request), Bulk: request.GetBulk(),
	}
	started.ToolSpecs = slices.DeleteFunc(slices.Concat(catalog.GetTools(), tool.Specs(t.tools)), func(spec *pb.ToolSpec) bool {
		return !slices.Contains(agent.GetTools(), spec.GetName())
	})
	if agent.GetForeign() {
		started.Model.Hint = agent.GetModel()
	} else {
		started.Model.Name = cmp.Or(agent.GetModel(), request.GetModel())
	}
	if started.GetModel().GetName() == request.GetModel() { // another model may know no such effort
		started.Model.ReasoningEffort = request.GetReasoningEffort()
	}
	if limit := request.GetLimits().GetSteps(); limit > 0 && !started.GetLead() && (started.GetMaxSteps() < 0 || limit < started.GetMaxSteps()) {
		started.MaxSteps = limit
	}
	return started
}

func (t *task) grant(ctx context.Context, run string, agent *pb.Agent, scope []string) error {
	grant := &pb.Grant{
		Workspace: t.request.GetWorkspace(), Tools: agent.GetTools(), Scope: scope, Allow: t.request.GetAllow(),
		AllowHosts: t.request.GetAllowHosts(), DenyRead: agent.GetDenyRead(), DenyWrite: agent.GetDenyWrite(),
		AllowRead: t.request.GetAllowRead(), MayAsk: t.request.GetMayAsk(), Continues: t.request.GetContinues(),
		Untrusted: t.request.GetUntrusted(), ReadOnly: t.request.GetReadOnly(), Conversation: t.request.GetConversation(),
		Checkout: read(t, func(fold *taskstate.Fold) *pb.Checkout { return fold.Opened.GetCatalog().GetCheckout() }),
	}
	if grant.GetReadOnly() { // not even what an earlier task left waiting
		grant.Allow = nil
	}
	return t.create(ctx, bus.Grant(t.fold.ID, run), &pb.Event{Kind: &pb.Event_Grant{Grant: grant}})
}

func (t *task) createRun(ctx context.Context, run string, agent *pb.Agent, started *pb.RunStarted, scope []string) error {
	if err := t.grant(ctx, run, agent, scope); err != nil {
		return err
	}
	return t.create(ctx, bus.RunJournal(t.fold.ID, run), &pb.Event{Kind: &pb.Event_RunStarted{RunStarted: started}})
}

// create stores a subject's first event unless it has one, and folds in whichever it then has.
func (t *task) create(ctx context.Context, subject bus.Subject, event *pb.Event) error {
	created, err := t.Bus.Create(ctx, subject, event)
	if created {
		t.apply(event)
	} else if err == nil {
		_, err = t.Bus.Read(ctx, subject, 0, func(event *pb.Event) error { t.apply(event); return nil })
	}
	return err
}

func (t *task) dispatch(ctx context.Context, run string, started *pb.RunStarted) error {
	return t.Bus.Dispatch(ctx, started.GetPool(), t.Lease, &pb.Job{Task: t.fold.ID, Run: run, Epoch: t.job.GetEpoch()}, started.GetBulk())
}
