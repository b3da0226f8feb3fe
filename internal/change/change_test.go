package change

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	pb "github.com/errand/errand/proto/errand/v1"
)

func TestASplitLosesNothingKeepsTheOrderAndNeverPartsAMove(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var whole Change
		chosen := map[string]bool{}
		for i := range random.IntN(9) {
			proposal := &pb.Proposal{Id: fmt.Sprint(i), Revision: 1}
			if other := random.IntN(2*i + 1); other < i && whole[other].GetPartner() == "" {
				proposal.Partner, whole[other].Partner = whole[other].GetId(), proposal.GetId()
			}
			whole, chosen[proposal.GetId()] = append(whole, proposal), random.IntN(3) == 0
		}
		part, rest := whole.Split(func(proposal *pb.Proposal) bool { return chosen[proposal.GetId()] })
		for _, proposal := range whole {
			want := chosen[proposal.GetId()] || chosen[proposal.GetPartner()]
			if slices.Contains(part, proposal) != want || slices.Contains(rest, proposal) == want {
				t.Fatalf("choosing %v of %v gave %v and %v", chosen, whole, part.IDs(), rest.IDs())
			}
		}
		if !slices.IsSorted(part.IDs()) || !slices.IsSorted(rest.IDs()) || part.Revision()+rest.Revision() != whole.Revision() {
			t.Fatalf("%v became %v and %v", whole.IDs(), part.IDs(), rest.IDs())
		}
	}
}
