package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Answer records a person's answer. MayGrant says why they may not grant access, once or for good, if they may not.
func Answer(ctx context.Context, b *bus.Bus, task string, answer *pb.Answer, by string, saved config.AllowedFile, mayGrant func(wanted *pb.Access, always bool) error) error {
	err := update(ctx, b, task, answer.GetQuestion(), func(question *pb.Question) error {
		said := strings.TrimSpace(answer.GetText())
		if question.GetAccess() != nil {
			said = strings.ToLower(said)
		}
		switch {
		case question.GetAnswer() == said && said != "": // the request is a repeat
			return nil
		case question.GetAnswer() != "":
			return fmt.Errorf("it has been answered already: %s", text.Brief(question.GetAnswer(), 200))
		case question.GetWithdrawn():
			return errors.New("the call that asked has ended")
		case said == "":
			return errors.New("the answer is empty")
		case question.GetAccess() != nil && !slices.Contains(question.GetOptions(), said):
			return errors.New("answer yes (for this conversation), always (for this workspace) or no")
		}
		question.Answer, question.AnsweredBy = said, by
		if question.GetAccess() == nil || said == No {
			return nil
		}
		if err := mayGrant(question.GetAccess(), said == Always); err != nil {
			return err
		}
		return grant(ctx, b, question, saved)
	})
	if err != nil {
		return err
	}
	return b.Sync()
}

// grant comes before the answer is recorded, so that whoever hears the answer finds the access.
func grant(ctx context.Context, b *bus.Bus, question *pb.Question, saved config.AllowedFile) error {
	if question.GetAnswer() == Always {
		var lines []string
		for _, host := range question.GetAccess().GetHosts() {
			lines = append(lines, "host "+host)
		}
		for _, path := range question.GetAccess().GetPaths() {
			lines = append(lines, "read "+path)
		}
		return saved.Add(lines)
	}
	return b.Post(ctx, bus.Access(question.GetConversation()), &pb.Event{Kind: &pb.Event_Access{Access: question.GetAccess()}})
}

// update records a change to a question, unless that is none. It starts over if another writer comes first.
func update(ctx context.Context, b *bus.Bus, task, id string, change func(*pb.Question) error) error {
	for {
		last, err := b.Last(ctx, bus.Question(task, id))
		if last.GetQuestion() == nil {
			return cmp.Or(err, fmt.Errorf("%s has no question %s", task, id))
		}
		next := proto.CloneOf(last.GetQuestion())
		if err := change(next); err != nil || proto.Equal(next, last.GetQuestion()) {
			return err
		}
		err = b.Appender(bus.Question(task, id), last.GetSequence()).Append(ctx, &pb.Event{Kind: &pb.Event_Question{Question: next}})
		if !errors.Is(err, bus.ErrFenced) {
			return err
		}
	}
}
