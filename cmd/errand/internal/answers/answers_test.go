package answers

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

func TestColumnsFollowTheSchemaAndNoCellIsAFormula(t *testing.T) {
	asked := &pb.Campaign{
		Request: &pb.CampaignRequest{Task: &pb.Task{OutputSchema: `{"properties": {"z.ip": {}, "count": {}}}`}},
		Repos: []*pb.Repo{
			{Name: "@one", State: campaign.Unchanged, Answer: `{"count": -3, "z.ip": " =cmd()"}`},
			{Name: "two", State: campaign.Unchanged, Answer: `{"count": ["a", "b"]}`},
			{Name: "three", State: campaign.Failed, Error: "no such branch"},
		},
	}
	var got strings.Builder
	if err := WriteCSV(&got, Table(asked)); err != nil {
		t.Fatal(err)
	}
	if want := "repository,z.ip,count,error\n'@one,' =cmd(),-3,\ntwo,,\"[\"\"a\"\", \"\"b\"\"]\",\nthree,,,no such branch\n"; got.String() != want {
		t.Errorf("got\n%s", &got)
	}
}
