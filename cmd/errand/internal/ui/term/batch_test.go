package term

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"

	pb "github.com/errand/errand/proto/errand/v1"
)

func TestBatchFromManyGoroutines(t *testing.T) {
	out, err := printed(pipe, func(p *Printer) {
		batch := p.Batch(101)
		var tasks sync.WaitGroup
		for line := 1; line <= 100; line++ {
			tasks.Go(func() {
				task := &pb.Report{Id: taskID, Outcome: pb.Outcome_OUTCOME_DELIVERED, Answer: "one\ntwo"}
				update := &pb.Update{Report: task, Lines: []*pb.Line{{Kind: pb.LineKind_LINE_KIND_CALL, Text: "grep"}}}
				if line == 7 {
					task.Outcome, task.Error = pb.Outcome_OUTCOME_FAILED, "no credit"
					update.Lines = append(update.Lines, &pb.Line{Kind: pb.LineKind_LINE_KIND_RETRY, Text: "retrying"})
				}
				_ = batch.Watch(line)(update)
				batch.Finished(line, task, line != 100)
			})
		}
		tasks.Wait()
		batch.Close()
	})
	wantAll(t, out, "line 7: FAILED "+taskID+": no credit\n")
	if n := strings.Count(out, "DELIVERED "+taskID+"\n  one\n  two\n"); n != 98 {
		t.Errorf("%d whole answers, want 98", n)
	}
	wantAll(t, err, "line 7 ["+taskID+"] retrying\n101 tasks in ", ": 99 DELIVERED, 1 FAILED, 1 unfinished\n")
	if strings.Count(err, "\n") != 2 {
		t.Errorf("Err = %q", err)
	}
}

func TestBatchBarLeavesNoTrace(t *testing.T) {
	var both strings.Builder
	batch := (&Printer{Out: &both, Err: &both, outScreen: terminal, errScreen: terminal}).Batch(2)
	batch.Finished(1, &pb.Report{Outcome: pb.Outcome_OUTCOME_EMPTY}, false)
	batch.Pause(func() { both.WriteString("{}\n") })
	batch.Close()
	wantAll(t, ansi.Strip(both.String()), "█░░░░░░░░░░ 1/2")
	wantAll(t, both.String(), eraseLine+"{}\n", eraseLine+"2 tasks in ")
}

func BenchmarkBatchFinished(b *testing.B) {
	batch := New(io.Discard, io.Discard, func(string) string { return "" }).Batch(b.N)
	task := &pb.Report{Id: taskID, Outcome: pb.Outcome_OUTCOME_DELIVERED, Answer: strings.Repeat("an answer ", 20)}
	for b.Loop() {
		batch.Finished(1, task, true)
	}
}
