package loop

import (
	"encoding/json"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// commandStep stands in for the model in a run that only carries out a person's command: it calls the shell, and then answers.
// So the command is recorded, sandboxed and proposed like an agent's, and later turns have it in their history.
func (s *State) commandStep() *pb.Event {
	reply := &pb.Reply{Text: "The user ran that command."}
	if s.Steps == 0 {
		arguments, _ := json.Marshal(map[string]any{"command": s.Started.GetCommand(), "timeout": commandSeconds}) // a string and a number
		// Some providers take only ids of nine letters and digits, and each must be unique in a history.
		id := ids.Random()[:9]
		reply = &pb.Reply{Calls: []*pb.ToolCall{{Id: id, Name: tool.Shell, Arguments: string(arguments)}}}
	}
	return &pb.Event{Kind: &pb.Event_Replied{Replied: reply}}
}

// commandSeconds is the shell's longest limit. The person is there to stop it sooner.
const commandSeconds = 3600
