package bus

import (
	"context"
	"strings"

	"github.com/errand/errand/internal/ids"
)

// Locate returns each id that starts with prefix, with its task. It reads
// subjects, not messages. A task that no coordinator has taken is found too.
func (b *Bus) Locate(ctx context.Context, prefix string) (map[string]string, error) {
	found := map[string]string{}
	keep := func(id, task string) {
		if strings.HasPrefix(id, prefix) {
			found[id] = task
		}
	}
	for _, kind := range []struct{ idPrefix, subject string }{
		{ids.RunPrefix, "grant"}, {ids.RunPrefix, "check"}, {ids.ProposalPrefix, "proposal"}, {ids.QuestionPrefix, "question"},
	} {
		if !strings.HasPrefix(prefix, kind.idPrefix) {
			continue
		}
		err := b.subjects(ctx, logStream, logPrefix+"*."+kind.subject+"."+exactOrAny(prefix, kind.idPrefix), func(name string) {
			task, _, id := Subject(name).split()
			keep(id, task)
		})
		if err != nil {
			return nil, err
		}
	}
	if !strings.HasPrefix(prefix, ids.TaskPrefix) && !strings.HasPrefix(prefix, ids.RunPrefix) {
		return found, nil
	}
	task := exactOrAny(prefix, ids.TaskPrefix)
	err := b.subjects(ctx, jobsStream, jobsPrefix+taskJobs+".*."+task, func(name string) {
		task := name[strings.LastIndexByte(name, '.')+1:]
		keep(task, task)
		keep(ids.Lead(task), task)
	})
	if err != nil || !strings.HasPrefix(prefix, ids.TaskPrefix) {
		return found, err
	}
	// After the queue, which a task leaves only once it has this subject.
	return found, b.subjects(ctx, logStream, logPrefix+task+".index", func(name string) {
		task, _, _ := Subject(name).split()
		keep(task, task)
	})
}

func exactOrAny(id, kind string) string {
	if ids.Whole(id, kind) {
		return id
	}
	return "*"
}

func (b *Bus) subjects(ctx context.Context, stream, filter string, each func(string)) error {
	request := struct {
		Filter string `json:"subjects_filter"`
		Offset int    `json:"offset"`
	}{Filter: filter}
	for {
		page, err := b.infoFromLeader(ctx, stream, mustJSON(request))
		if err != nil {
			return err
		}
		for name := range page.State.Subjects {
			each(name)
		}
		request.Offset += len(page.State.Subjects)
		if len(page.State.Subjects) == 0 || request.Offset >= page.Total {
			return nil
		}
	}
}
