package tool

import (
	"strings"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Failure is the result of a call that went wrong: an answer to the model, not the end of its run.
func Failure(cause error) *pb.ToolResult {
	return &pb.ToolResult{Failed: true, Output: "Error: " + strings.ToValidUTF8(cause.Error(), "\uFFFD")}
}
