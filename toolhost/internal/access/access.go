// Package access asks a person a question, or for access to a host or a file, and remembers what they have granted.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
)

// The answers to a question about access.
const (
	Yes    = "yes"
	Always = "always"
	No     = "no"
)

// Run is one run's way to a person.
type Run struct {
	Bus      *bus.Bus
	Task, ID string
	Grant    *pb.Grant
	// Given returns what the task's own flags grant, if its submitter may grant that.
	Given func(context.Context) (*pb.Access, error)
	// Saved is what a person has granted for good in this workspace.
	Saved config.AllowedFile
	// Masker masks what a question quotes.
	Masker func() *secret.Masker
}

// Granted returns all that the run may reach.
func (r Run) Granted(ctx context.Context) (*pb.Access, error) {
	granted, err := r.Given(ctx)
	if err != nil {
		return nil, err
	}
	saved, _ := r.Saved.Load() // unread, they are asked for again
	for _, line := range saved {
		switch kind, subject, _ := strings.Cut(strings.TrimSpace(line), " "); strings.ToLower(kind) {
		case "host":
			if _, err := config.ParseHost(subject); err == nil {
				granted.Hosts = append(granted.Hosts, subject)
			}
		case "read":
			granted.Paths = append(granted.Paths, subject)
		}
	}
	_, err = r.Bus.Read(ctx, bus.Access(r.Grant.GetConversation()), 0, func(event *pb.Event) error {
		proto.Merge(granted, cmp.Or(event.GetAccess(), new(pb.Access)))
		return nil
	})
	return granted, err
}

// ErrNobodyToAsk means that no person attends the task.
var ErrNobodyToAsk = errors.New("nobody is there to ask")

// Ask returns a person's answer. The subject tells one question of a task from another: a repeat gets the same answer at once.
func (r Run) Ask(ctx context.Context, subject string, question *pb.Question) (string, error) {
	if !r.Grant.GetMayAsk() {
		return "", ErrNobodyToAsk
	}
	question.Id, question.Task, question.Run, question.AskedAt = ids.Question(r.Task, subject), r.Task, r.ID, timestamppb.Now()
	question.Workspace, question.Conversation, question.Text = r.Grant.GetWorkspace(), r.Grant.GetConversation(), r.Masker().Mask(question.GetText())
	waiting, cancel := lifetime.Until(ctx, r.Bus, lifetime.Unattended(r.Task), lifetime.TaskClosed(r.Task))
	defer cancel()
	answer, err := r.await(waiting, question)
	if err == nil {
		return answer, nil
	}
	recording, done := contexts.Linger(waiting, time.Second)
	defer done()
	_ = update(recording, r.Bus, r.Task, question.GetId(), func(open *pb.Question) error { // if this fails, the run's next step takes it down
		open.Withdrawn = open.GetAnswer() == ""
		return nil
	})
	if ctx.Err() == nil && waiting.Err() != nil {
		return "", ErrNobodyToAsk
	}
	return "", err
}

// await asks even if the question is open already, since one that a crash left open is no longer
// shown once its run has gone on. It asks again if another caller withdraws it.
func (r Run) await(ctx context.Context, question *pb.Question) (string, error) {
	subject := bus.Question(r.Task, question.GetId())
	for asked := false; ; {
		last, err := r.Bus.Last(ctx, subject)
		switch known := last.GetQuestion(); {
		case err != nil:
		case known.GetAnswer() != "":
			return known.GetAnswer(), nil
		case !asked || known.GetWithdrawn():
			err = r.Bus.Appender(subject, last.GetSequence()).Append(ctx, &pb.Event{Kind: &pb.Event_Question{Question: question}})
			asked = err == nil
		default:
			err = r.Bus.Follow(ctx, subject, last.GetSequence(), func(*pb.Event) error { return bus.ErrEnough })
		}
		if err != nil && !errors.Is(err, bus.ErrFenced) {
			return "", err
		}
	}
}

func (r Run) askAccess(ctx context.Context, text string, wanted *pb.Access) (granted bool, err error) {
	subject := strings.Join(slices.Concat(wanted.GetHosts(), wanted.GetPaths()), " ")
	answer, err := r.Ask(ctx, subject, &pb.Question{Text: text, Access: wanted, Options: []string{Yes, Always, No}})
	return answer == Yes || answer == Always, err
}

// AskHosts asks whether something may reach some hosts. What describes it, such as "The command `npm ci`".
func (r Run) AskHosts(ctx context.Context, what string, hosts []string) (granted bool, err error) {
	return r.askAccess(ctx, fmt.Sprintf("%s wants to reach %s. What the agent has read could be sent there. Allow it?", what, strings.Join(hosts, ", ")), &pb.Access{Hosts: hosts})
}

// AskPath asks whether a closed file, or something outside the workspace, may be read. The path is absolute.
func (r Run) AskPath(ctx context.Context, path, why string) (granted bool, err error) {
	return r.askAccess(ctx, fmt.Sprintf("The agent wants to read %s, which %s. Its commands could then read that too. Allow it?", path, why), &pb.Access{Paths: []string{path}})
}
