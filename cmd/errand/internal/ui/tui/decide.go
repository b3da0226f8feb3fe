package tui

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	pb "github.com/errand/errand/proto/errand/v1"
)

type verdict int

const (
	undecided verdict = iota
	approved
	rejected
	postponed
)

// version names a diff. It outlasts a new revision that only has other check results.
type version struct{ id, base, hash string }

// mark is what the person has said of one file.
type mark struct {
	verdict verdict
	reason  string
	// leftOut has the numbers of the hunks that are not wanted, out of hunks.
	leftOut map[int]bool
	hunks   int
	// read is set once the end of its diff has been in view.
	read bool
}

func (r *reviewState) mark(file review.File) *mark {
	key := version{file.GetId(), file.GetBase(), file.GetHash()}
	if r.marks[key] == nil {
		r.marks[key] = &mark{leftOut: map[int]bool{}}
	}
	return r.marks[key]
}

func (k *mark) keptHunks() (numbers []int32) {
	for number := 1; number <= k.hunks; number++ {
		if !k.leftOut[number] {
			numbers = append(numbers, int32(number))
		}
	}
	return numbers
}

// rest returns the files that have no verdict yet.
func (r *reviewState) rest() []review.File {
	return slices.DeleteFunc(slices.Clone(r.files), func(file review.File) bool { return r.mark(file).verdict != undecided })
}

// decideRest gives one verdict to every file that has none, and sends them all.
func (m *model) decideRest(given verdict, reason string, approve review.Approval) tea.Cmd {
	for _, file := range m.review.rest() {
		mark := m.review.mark(file)
		mark.verdict, mark.reason = given, reason
	}
	return m.sendVerdicts(approve)
}

// sendVerdicts decides on exactly the revisions that were shown. What the gate refuses is asked about again.
func (m *model) sendVerdicts(approve review.Approval) tea.Cmd {
	r := &m.review
	all := review.Verdicts{Rejected: map[string][]string{}, Hunks: map[string][]int32{}}
	var later change.Change
	for _, file := range r.files {
		mark, seen := r.mark(file), client.Seen(file.Proposal)
		switch {
		case mark.verdict == postponed:
			later = append(later, file.Proposal)
		case mark.verdict == rejected, len(mark.leftOut) > 0 && len(mark.keptHunks()) == 0:
			all.Rejected[mark.reason] = append(all.Rejected[mark.reason], seen)
		case len(mark.leftOut) > 0:
			all.Hunks[seen] = mark.keptHunks()
			fallthrough
		default:
			all.Approved = append(all.Approved, seen)
		}
		mark.verdict = undecided
	}
	if len(later) > 0 {
		m.tell("Left waiting: " + draw.Files(later) + ". /diff asks again, and the next turn can build on it.")
		m.turn.postponed = true
	}
	shown := r.shown
	r.suspend()
	answered := r.markAnswered(shown)
	if len(later) == len(review.Files(shown)) {
		return m.sendComments()
	}
	doing := "Writing, after any required check"
	if len(all.Approved) == 0 {
		doing = "Rejecting"
	}
	return tea.Batch(m.askGate(doing, m.turn.id, answered, func() (*pb.ProposalList, error) { return all.Send(m.ctx, m.Client, approve) }), m.sendComments())
}

// canMessage reports whether an agent can be told something: in a conversation always, and otherwise while one runs.
func (m *model) canMessage() bool {
	return m.dashboard == nil || m.working() && mainRun(m.latest()).GetStatus() != pb.Status_STATUS_FINISHED
}

// sendComments makes the review's comments the next message.
func (m *model) sendComments() tea.Cmd {
	comments := m.review.comments
	m.review.comments = nil
	if len(comments) == 0 {
		return nil
	}
	return m.tellAgent(review.Comments(comments))
}

func (m *model) tellAgent(said string) tea.Cmd {
	if m.dashboard != nil {
		return m.acknowledge("Sent.", func() error { return m.Client.Send(m.ctx, m.turn.id, said) })
	}
	m.queued, m.review.wanted, m.review.reopenAt = append(m.queued, message{text: said}), false, ""
	m.review.close()
	return nil
}

// decideOnFile makes a request about the file in view at once, and then goes on with the review.
func (m *model) decideOnFile(doing string, request func(revision string) (*pb.ProposalList, error)) tea.Cmd {
	file := m.review.file()
	m.review.suspend()
	seen := m.review.markAnswered(change.Change{file.Proposal})
	return m.askGate(doing, m.turn.id, seen, func() (*pb.ProposalList, error) { return request(seen[0]) })
}

// editFile hands the file in view to the person's editor, and has the proposal write what they save.
func (m *model) editFile() tea.Cmd {
	file := m.review.file()
	return ask(m, func() ([]byte, error) { return m.Client.Content(m.ctx, file.Proposal) }, func(proposed []byte, err error) tea.Cmd {
		if err != nil {
			return nil
		}
		return m.openEditor(path.Base(file.GetPath()), proposed, func(saved []byte, keep func() string) tea.Cmd {
			if bytes.Equal(saved, proposed) {
				return nil
			}
			kept := keep()
			m.review.suspend()
			return m.askGate("Saving your version", m.turn.id, nil, func() (*pb.ProposalList, error) {
				changed, err := m.Client.Replace(m.ctx, client.Seen(file.Proposal), saved)
				if err != nil {
					return nil, fmt.Errorf("%w. Your version is kept in %s", err, kept)
				}
				return changed, os.RemoveAll(filepath.Dir(kept))
			})
		})
	})
}

// askGate makes a request of the gate, and then reads the state of the task's files.
func (m *model) askGate(doing, task string, answered []string, request func() (*pb.ProposalList, error)) tea.Cmd {
	m.busy = doing
	return ask(m, request, func(changed *pb.ProposalList, err error) tea.Cmd {
		m.review.decidedAt = m.now
		if err != nil {
			for _, revision := range answered {
				delete(m.review.answered, revision)
			}
		} else if changed.GetNotice() != "" {
			m.note(changed.GetNotice())
		}
		return m.reread(task)
	})
}

// reread brings a turn up to date, and lets nothing else happen meanwhile.
func (m *model) reread(task string) tea.Cmd {
	m.busy = ""
	if m.working() && task == m.turn.id { // it is followed
		return nil
	}
	m.busy = "Reading"
	return ask(m, func() (*pb.Report, error) { return m.Client.Report(m.ctx, task) }, func(current *pb.Report, _ error) tea.Cmd {
		m.busy = ""
		m.learn(current)
		return nil
	})
}
