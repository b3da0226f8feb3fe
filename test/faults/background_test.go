//go:build faults && linux

package faults

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// watcher says once that it has seen the agent's edit, and holds a lock until then. What it writes to b.txt must stay its own.
	watcher = `cd %s; echo mine >> b.txt; flock /tmp/watching sh -c 'until grep -q a.txt a.txt; do sleep 0.1; done; echo ` + sawEdit + `'; exec sleep 3600`
	sawEdit = "edited"
	// commandGone is what a run is told after a toolhost has died with its background command.
	commandGone = "no background command"
)

var runningCommand = regexp.MustCompile(`\[(\w+) is running`)

// watchInBackground starts the watcher, edits, reads until the watcher has spoken, and stops it. It starts another if that one is lost.
func watchInBackground(r *scripted.Request, dir string) scripted.Reply {
	heard := strings.Join(r.Results(), "\n")
	heard = heard[max(0, strings.LastIndex(heard, commandGone)):]
	running := runningCommand.FindStringSubmatch(heard)
	switch {
	case running == nil:
		return scripted.Call("shell", scripted.Args{"command": fmt.Sprintf(watcher, dir), "background": true})
	case len(r.Calls("edit_file")) == 0:
		return edit(dir+"/a.txt", 0)
	case !strings.Contains("\n"+heard, "\n"+sawEdit+"\n"):
		return scripted.Together(scripted.Call("shell", scripted.Args{"command": "flock /tmp/watching true"}), scripted.Call("read_output", scripted.Args{"id": running[1]}))
	case !strings.Contains(heard, running[1]+" has ended"):
		return scripted.Call("stop_command", scripted.Args{"id": running[1]})
	}
	return scripted.Reply{}
}

// checkBackground wants no command left running, none lost but with its toolhost, and no output read twice.
func (w *workload) checkBackground(number int, log []*pb.Event, faults []fault) {
	dir, report := folder(number), w.reports[number]
	var lost, spoke int
	for _, event := range log {
		for _, result := range event.GetToolsRan().GetResults() {
			lost += strings.Count(result.GetOutput(), commandGone)
			spoke += strings.Count("\n"+result.GetOutput(), "\n"+sawEdit+"\n")
		}
	}
	kills := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return f.kind != "kill" || f.victim != w.toolhosts[number%len(w.workspaces)] ||
			f.at.Add(margin).Before(report.GetStartedAt().AsTime()) || f.at.After(report.GetEndedAt().AsTime())
	})
	if lost > len(kills) || spoke < 1 || spoke > 1+lost {
		w.t.Errorf("%s lost %d background commands to %d kills of its toolhost, and read their line %d times", dir, lost, len(kills), spoke)
	}
	running, err := w.client.Background(w.ctx, report.GetWorkspace())
	must(w.t, err)
	for _, command := range running {
		if command.GetTask() == report.GetId() {
			w.t.Errorf("%s has left a command that it never heard of: %v", dir, command)
		}
	}
}
