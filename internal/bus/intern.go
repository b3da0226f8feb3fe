package bus

import (
	"unique"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// internShared keeps one copy of the long texts that a workspace's tasks have in common. A batch holds thousands of each.
func internShared(message proto.Message) {
	switch message := message.(type) {
	case *pb.Event:
		if started := message.GetRunStarted(); started != nil {
			intern(&started.Instructions)
			internSpecs(started.GetToolSpecs())
		}
	case *pb.GateResponse:
		internSpecs(message.GetCatalog().GetTools())
		for _, agent := range message.GetCatalog().GetAgents() {
			intern(&agent.Prompt)
		}
	}
}

func internSpecs(specs []*pb.ToolSpec) {
	for _, spec := range specs {
		intern(&spec.Description)
		intern(&spec.Schema)
	}
}

func intern(text *string) { *text = unique.Make(*text).Value() }
