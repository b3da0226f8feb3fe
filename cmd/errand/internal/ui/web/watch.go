package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// frame is one line of a watch. It has only what changed since the one before, so the first has everything.
type frame struct {
	// Now lets the page time running work without trusting its own clock.
	Now time.Time `json:"now"`
	// Update has the totals, the new lines and what is streaming. Its report's lists hold the entries that changed.
	Update shown `json:"update"`
	// Files are the proposals that changed.
	Files  []file  `json:"files"`
	Prompt *string `json:"prompt,omitempty"`
	Answer *node   `json:"answer,omitempty"`
	// Steers is sent whole whenever it grows.
	Steers []steer `json:"steers,omitempty"`
	// Why says, by run, why it did not deliver.
	Why map[string]string `json:"why,omitempty"`
}

// watch streams a task from its start, as JSON Lines. A page that loses it simply asks again.
func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	var earlier *pb.Report
	write := lines[frame](w)
	_, err := s.client.Watch(r.Context(), r.PathValue("id"), func(update *pb.Update) error {
		next := newFrame(earlier, update)
		earlier = update.GetReport()
		return write(next)
	})
	if err != nil && earlier == nil {
		refuse(w, err)
	}
}

// lines returns a function that sends one line of JSON at once.
func lines[Line any](w http.ResponseWriter) func(Line) error {
	return func(line Line) error {
		w.Header().Set("Content-Type", "application/jsonl")
		if err := json.NewEncoder(w).Encode(line); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
}

// news streams what may have changed, for the page to read again.
func (s *Server) news(w http.ResponseWriter, r *http.Request) {
	type line struct {
		Connected bool     `json:"connected"`
		Changed   []string `json:"changed"`
	}
	write := lines[line](w)
	_ = s.client.Follow(r.Context(), func(news client.News) error { return write(line(news)) }) // a page that loses it asks again
}

// abridged marks the lines that have more, which the page asks for if somebody wants it.
func abridged(all []*pb.Line) (brief []*pb.Line) {
	for _, line := range all {
		if line.GetWhole() != "" {
			line = &pb.Line{Run: line.GetRun(), Kind: line.GetKind(), Text: line.GetText(), Time: line.GetTime(), Whole: "…"}
		}
		brief = append(brief, line)
	}
	return brief
}

var errFound = errors.New("found")

// line returns all of the text of a run's line, by its position among those that have more.
func (s *Server) line(w http.ResponseWriter, r *http.Request) {
	query(func(ctx context.Context, run string) (whole string, err error) {
		position, _ := strconv.Atoi(r.PathValue("position"))
		_, err = s.client.Watch(ctx, run, func(update *pb.Update) error {
			long := slices.DeleteFunc(update.GetLines(), func(line *pb.Line) bool { return line.GetRun() != run || line.GetWhole() == "" })
			if position < 0 || position >= len(long) {
				return fmt.Errorf("%w: the run has no such line", client.ErrNotFound)
			}
			whole = text.Visible(long[position].GetWhole())
			return errFound
		})
		if errors.Is(err, errFound) {
			err = nil
		}
		return whole, err
	})(w, r)
}

func newFrame(earlier *pb.Report, update *pb.Update) frame {
	current := update.GetReport()
	proposals := current.GetProposals()
	current.Proposals = nil // there may be thousands, and they are sent apart
	changes := proto.CloneOf(current)
	current.Proposals = proposals
	changes.Prompt, changes.Answer = "", ""
	changes.Runs = changed(earlier.GetRuns(), current.GetRuns())
	changes.Checks = changed(earlier.GetChecks(), current.GetChecks())
	next := frame{
		Now: time.Now(), Files: filesOf(changed(earlier.GetProposals(), proposals)), Why: map[string]string{},
		Update: shown{&pb.Update{Report: changes, Lines: abridged(update.GetLines()), Streaming: update.GetStreaming()}},
	}
	if current.GetPrompt() != earlier.GetPrompt() {
		next.Prompt = new(text.Visible(current.GetPrompt()))
	}
	if current.GetAnswer() != earlier.GetAnswer() {
		next.Answer = new(markdown(current.GetAnswer()))
	}
	if heardBy(current) != heardBy(earlier) {
		next.Steers = steersOf(current)
	}
	for _, run := range changes.GetRuns() {
		if why := report.Why(run); why != "" {
			next.Why[run.GetId()] = text.Visible(why)
		}
	}
	return next
}

func heardBy(task *pb.Report) int {
	if len(task.GetRuns()) == 0 {
		return 0
	}
	return len(task.GetRuns()[0].GetHeard())
}

// changed returns the entries that are new or differ. A report's lists only grow at their end.
func changed[M proto.Message](earlier, current []M) (entries []M) {
	for i, entry := range current {
		if i >= len(earlier) || !proto.Equal(earlier[i], entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}
