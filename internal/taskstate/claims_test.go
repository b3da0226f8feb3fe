package taskstate

import (
	"testing"

	pb "github.com/errand/errand/proto/errand/v1"
)

func TestTheClaimThatFailsAJob(t *testing.T) {
	claim := &pb.Event{Kind: &pb.Event_Claimed{Claimed: new(pb.Claimed)}}
	waits := &pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Waiting: true}}}
	for name, c := range map[string]struct {
		eachHolder []*pb.Event
		fatal      int
	}{
		"dies at once":          {nil, 5},
		"dies waiting":          {[]*pb.Event{waits}, 50},
		"dies after its wait":   {[]*pb.Event{waits, {Kind: &pb.Event_Quote{}}}, 5},
		"hands over":            {[]*pb.Event{{Kind: &pb.Event_Released{}}}, 0},
		"takes a step and dies": {[]*pb.Event{{Kind: &pb.Event_Replied{}}}, 0},
	} {
		var claims Claims
		fatal := 0
		for number := 1; number <= 100 && fatal == 0; number++ {
			claims.Apply(claim)
			if claims.Poisoned() != nil {
				fatal = number
			}
			for _, event := range c.eachHolder {
				claims.Apply(event)
			}
		}
		if fatal != c.fatal {
			t.Errorf("each holder %s: claim %d fails the job, want %d", name, fatal, c.fatal)
		}
	}
}
