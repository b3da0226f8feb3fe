package client

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/picture"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxImages bounds those that come with one prompt.
const maxImages = 20

// openingBytes is enough of a prompt to know a conversation by.
const openingBytes = 200

// Submit queues a task and returns its id. It needs a workspace and a prompt.
// A follow-up takes the earlier task's agent and branch unless it names its own, and is untrusted if that was.
func (c *Client) Submit(ctx context.Context, request *pb.Task) (string, error) {
	return c.SubmitAs(ctx, ids.NewTask(), request)
}

// SubmitAs is [Client.Submit] for a caller that must know the id beforehand, to find the task after
// a crash. The id is "task_" and twelve lower-case letters or digits, and no other task may have it.
func (c *Client) SubmitAs(ctx context.Context, id string, request *pb.Task) (string, error) {
	if !ids.Whole(id, ids.TaskPrefix) {
		return "", errorf(ErrInvalid, "the id %q must be %s and twelve lower-case letters or digits", id, ids.TaskPrefix)
	}
	task := proto.CloneOf(request)
	if repository := task.GetCheckout().GetRepository(); repository != "" {
		if _, err := remote.Parse(repository); err != nil {
			return "", errorf(ErrInvalid, "the repository: %v", err)
		}
		task.Workspace = bus.CheckoutOf(repository, id)
	}
	if err := validate(task); err != nil {
		return "", err
	}
	if task.GetWorkspace() == "" {
		return "", errorf(ErrInvalid, "the task names no workspace")
	}
	maskSecrets(task)
	task.ReadOnly = task.GetReadOnly() || task.GetPlan()
	task.Id, task.Conversation, task.SubmittedAt = id, id, timestamppb.Now()
	if task.GetContinues() != "" {
		earlier, _, err := c.fold(ctx, task.GetContinues())
		switch {
		case err != nil:
			return "", err
		case earlier.Closed == nil:
			return "", errorf(ErrInvalid, "%s has not ended: resume it, or steer it with 'errand send'", earlier.ID)
		case earlier.Closed.GetCampaign() != "" && earlier.Closed.GetCampaign() == task.GetCampaign() && earlier.Opened.GetTask().GetCheckout().GetRepository() == task.GetCheckout().GetRepository():
			// A campaign follows its own task up, in a new checkout.
		case earlier.Closed.GetCampaign() != "":
			return "", errorf(ErrInvalid, "%s is part of a campaign: try it again with 'errand campaign run %s --retry-failed'", earlier.ID, earlier.Closed.GetCampaign())
		case earlier.Closed.GetWorkspace() != task.GetWorkspace():
			return "", errorf(ErrInvalid, "%s ran in workspace %s: follow it up there", earlier.ID, earlier.Closed.GetWorkspace())
		case task.GetAgent() == "":
			task.Agent, task.AgentInherited = earlier.Opened.GetTask().GetAgent(), true
		}
		task.Retry = task.GetRetry() || task.GetCommand()+task.GetCampaign() == "" && asksAgain().MatchString(task.GetPrompt())
		if before := earlier.Opened.GetTask().GetCheckout(); before != nil && task.GetCheckout() == nil { // its history is of that branch
			task.Checkout = &pb.Checkout{Branch: before.GetBranch(), Author: before.GetAuthor(), Check: before.GetCheck()}
			if earlier.Commit == "" {
				task.Checkout.Base = before.GetBase()
			}
		}
		// Or the same agent's name could now mean the workspace's own file.
		task.Continues, task.Untrusted = earlier.ID, task.GetUntrusted() || earlier.Opened.GetTask().GetUntrusted()
		task.Conversation = earlier.Closed.GetConversation()
		task.Opening = cmp.Or(earlier.Closed.GetOpening(), text.Brief(earlier.Closed.GetPrompt(), openingBytes))
	} else if task.GetCompact() {
		return "", errorf(ErrInvalid, "there is no history to compact")
	}
	if c.folders != nil {
		if err := c.folders.Send(ctx, task.GetWorkspace()); err != nil {
			return "", err
		}
	}
	if err := c.storeImages(ctx, task); err != nil {
		return "", err
	}
	return task.GetId(), c.queue(ctx, jobOf(task, 0))
}

// maskSecrets masks the tokens in a prompt and its attachments, and the values of an attached settings file.
func maskSecrets(task *pb.Task) {
	var values []secret.Value
	for _, attachment := range task.GetAttachments() {
		if secret.IsSettingsFile(attachment.GetName()) {
			values = append(values, secret.Values(attachment.GetText())...)
		}
	}
	masker := secret.NewMasker(values)
	task.Prompt, task.Command = masker.Mask(task.GetPrompt()), masker.Mask(task.GetCommand())
	for _, attachment := range task.GetAttachments() {
		attachment.Text = masker.Mask(attachment.GetText())
	}
}

// asksAgain matches a message that repeats the earlier request, and is no new one.
var asksAgain = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[.!,:\]]|please)\s*(try (it |that )?again|carry on)\b|^\W*(please )?(retry|continue|go on|keep going)( please)?\W*$`)
})

func jobOf(task *pb.Task, epoch int32) *pb.Job {
	return &pb.Job{Task: task.GetId(), Epoch: epoch, Request: task}
}

func validate(task *pb.Task) error {
	if err := validateText("prompt", task.GetPrompt()); err != nil && (task.GetPrompt() != "" || task.GetCheckout().GetScript() == "") {
		return err
	}
	if err := validateCheckout(task.GetCheckout()); err != nil {
		return err
	}
	size := len(task.GetPrompt())
	for _, attachment := range task.GetAttachments() {
		if len(attachment.GetImageFile()) > 0 {
			continue
		}
		if err := validateText("attachment "+attachment.GetName(), attachment.GetText()); err != nil {
			return err
		}
		size += len(attachment.GetText())
		if size > MaxPromptBytes {
			return errorf(ErrInvalid, "the prompt and its attachments are over %d MiB: put the material in the workspace and name the files", MaxPromptBytes>>20)
		}
	}
	if source := task.GetOutputSchema(); source != "" {
		if _, err := schema.Checked(source); err != nil {
			return errorf(ErrInvalid, "the output schema: %v", err)
		}
	}
	if math.IsNaN(task.GetLimits().GetCostUsd()) {
		return errorf(ErrInvalid, "the cost limit is not a number")
	}
	if pool := task.GetPool(); pool != "" && !bus.ValidName(pool) {
		return errorf(ErrInvalid, "pool %q must be up to 64 letters, digits, hyphens and underscores", pool)
	}
	for _, host := range task.GetAllowHosts() {
		if _, err := config.ParseHost(host); err != nil {
			return errorf(ErrInvalid, "the allowed host %q: %v", host, err)
		}
	}
	for _, path := range task.GetAllowRead() {
		if strings.TrimSpace(path) == "" || text.Visible(path) != path {
			return errorf(ErrInvalid, "%q is no path that can be granted", path)
		}
	}
	for _, glob := range task.GetAllow() {
		if !doublestar.ValidatePattern(glob) || strings.HasPrefix(glob, "/") {
			return errorf(ErrInvalid, "allow %q must be a glob relative to the workspace, such as 'docs/**'", glob)
		}
	}
	return nil
}

func validateCheckout(checkout *pb.Checkout) error {
	if checkout == nil {
		return nil
	}
	if err := remote.CheckBranch(checkout.GetBranch()); err != nil {
		return errorf(ErrInvalid, "%v", err)
	}
	if checkout.GetSignoff() && (checkout.GetAuthor().GetName() == "" || checkout.GetAuthor().GetEmail() == "") {
		return errorf(ErrInvalid, "signing off needs your name and address: set user.name and user.email in git")
	}
	for what, given := range map[string]string{"condition": checkout.GetCondition(), "base": checkout.GetBase(), "script": checkout.GetScript(), "check": checkout.GetCheck(), "title": checkout.GetTitle()} {
		if given != "" && (strings.TrimSpace(given) == "" || len(given) > tool.MaxCommandBytes || !utf8.ValidString(given) || strings.ContainsRune(given, 0)) {
			return errorf(ErrInvalid, "the %s must be text of up to %d bytes, and not blank", what, tool.MaxCommandBytes)
		}
	}
	return nil
}

// storeImages turns each attached image into a blob of the task, once all are known to be good.
func (c *Client) storeImages(ctx context.Context, task *pb.Task) (err error) {
	files := map[*pb.Attachment]picture.File{}
	for _, attachment := range task.GetAttachments() {
		if content := attachment.GetImageFile(); len(content) > 0 {
			if len(files) == maxImages {
				return errorf(ErrInvalid, "a prompt takes at most %d images: put the rest in the workspace and name the files", maxImages)
			}
			if files[attachment], err = picture.Fit(content); err != nil {
				return errorf(ErrInvalid, "attachment %s: %v", attachment.GetName(), err)
			}
		}
	}
	for attachment, file := range files {
		attachment.ImageFile = nil
		if attachment.Image, err = file.Store(ctx, c.bus, task.GetId(), attachment.GetName()); err != nil {
			return err
		}
	}
	return nil
}
