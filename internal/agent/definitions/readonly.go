package definitions

import (
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
)

// MakeReadOnly takes from every agent of a catalog the tools that draft or act. The shell then keeps no change.
func MakeReadOnly(c *pb.Catalog) {
	changing := offer(c.GetTools()).drafting().with(offer(c.GetTools()).acting())
	for _, agent := range c.GetAgents() {
		agent.Tools, agent.Expects = toolSet(agent.GetTools()).without(changing), pb.Expectation_EXPECTATION_ANSWER
		agent.Tools = slices.DeleteFunc(agent.Tools, func(name string) bool { return name == tool.AcceptProposal })
	}
	c.Situation += "\n- This task is read-only: no agent can change a file or anything else. Where a change is called for, describe it."
}

// WithoutQuestions takes ask_user out of a catalog, for a task that nobody attends.
func WithoutQuestions(c *pb.Catalog) {
	c.Tools = slices.DeleteFunc(c.Tools, func(spec *pb.ToolSpec) bool { return spec.GetName() == tool.AskUser })
	for _, agent := range c.GetAgents() {
		agent.Tools = slices.DeleteFunc(agent.Tools, func(name string) bool { return name == tool.AskUser })
	}
}
