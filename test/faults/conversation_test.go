//go:build faults && linux

package faults

import (
	"strings"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

// converse makes one edit in each turn, and numbers it from the history. So a turn that was lost or told twice shows in the file.
func converse(r *scripted.Request, dir string) scripted.Reply {
	turns, edits := strings.Count(r.Heard(), dir+"/"+conversationJob), len(r.Calls("edit_file"))
	if edits < turns {
		return edit(dir+"/a.txt", edits)
	}
	return scripted.Reply{}
}

// runConversation has its first turn written at once. The second waits, the third builds on it, and a person approves both together.
func (w *workload) runConversation(task *pb.Task) (report *pb.Report, err error) {
	for range editsPerFile {
		if report, err = w.submit(task); err != nil || !delivered(report) {
			return report, err
		}
		task.Continues, task.Allow = report.GetId(), nil
	}
	return w.approve(report)
}
