package taskstate

import (
	"testing"

	pb "github.com/errand/errand/proto/errand/v1"
)

func TestAJobThatWaitsBetweenSilentHoldersLastsUntilItsFiftiethClaim(t *testing.T) {
	var claims Claims
	for number := 1; number <= 50; number++ {
		claims.Apply(&pb.Event{Kind: &pb.Event_Claimed{Claimed: &pb.Claimed{}}})
		if err := claims.Poisoned(); (err != nil) != (number == 50) {
			t.Fatalf("claim %d: %v", number, err)
		}
		if number%4 == 0 {
			claims.Apply(&pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Waiting: true}}})
		}
	}
}
