package tool

import (
	pb "github.com/errand/errand/proto/errand/v1"

	_ "embed"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
)

//go:embed release1.json
var release1 []byte

// Release1 returns the tools of the first release, whose toolhosts and stored runs name them without specifications.
func Release1(checks []string) []*pb.ToolSpec {
	catalog := new(pb.Catalog)
	if err := protojson.Unmarshal(release1, catalog); err != nil {
		panic(err) // compiled in, and under test
	}
	Find(catalog.GetTools(), RunCheck).Description += " The checks: " + strings.Join(checks, ", ") + "."
	return catalog.GetTools()
}
