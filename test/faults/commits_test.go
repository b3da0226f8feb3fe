//go:build faults && linux

package faults

import (
	"fmt"
	"strings"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const commitsPerTask = 2

// committedFile lies outside the task's folder, which leaves the workspace when the task ends.
func committedFile(dir string) string { return dir + ".log" }

// commitTwice takes a command for each commit, so that a toolhost can die between them.
func commitTwice(r *scripted.Request, dir string) scripted.Reply {
	if r.Step() >= commitsPerTask {
		return scripted.Reply{}
	}
	line := fmt.Sprintf("echo %d >> %s && git add %[2]s && git commit -qm 'Step %[1]d'", r.Step(), committedFile(dir))
	return scripted.Call("shell", scripted.Args{"command": line})
}

// runCommits has main to itself: an approval is refused once the branch has moved.
func (w *workload) runCommits(task *pb.Task, number int) (*pb.Report, error) {
	main := &w.mainBranches[number%len(w.workspaces)]
	main.Lock()
	defer main.Unlock()
	task.Allow = nil
	report, err := w.submit(task)
	if err != nil {
		return report, err
	}
	return w.approve(report)
}

// checkCommits wants each commit on main once, and one move of the branch for all of them.
func (w *workload) checkCommits(number int) {
	workspace, file := w.workspace(number), committedFile(folder(number))
	if got := git(workspace, "log", "--format=%s", "main", "--", file) + git(workspace, "show", "main:"+file); got != "Step 1\nStep 0\n0\n1\n" {
		w.t.Errorf("main has %q of %s", got, file)
	}
	moves := 0
	for commit := range strings.Lines(git(workspace, "log", "--format=%H", "main", "--", file)) {
		moves += strings.Count(git(workspace, "reflog", "--format=%H", "main"), commit)
	}
	if moves != 1 {
		w.t.Errorf("main was moved %d times for %s", moves, file)
	}
}
