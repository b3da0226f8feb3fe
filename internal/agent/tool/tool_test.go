package tool_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
)

type args struct {
	FilePath string   `json:"file_path" jsonschema:"a path"`
	Limit    int      `json:"limit,omitempty" jsonschema:"a number"`
	All      bool     `json:"all,omitempty" jsonschema:"a truth"`
	Scope    []string `json:"scope,omitempty" jsonschema:"a list"`
}

func TestArgumentsAsModelsWriteThem(t *testing.T) {
	echo := tool.New(&pb.ToolSpec{Name: "echo"}, func(_ context.Context, _ struct{}, given args) (*pb.ToolResult, error) {
		return &pb.ToolResult{Output: fmt.Sprint(given)}, nil
	})
	for given, want := range map[string]string{
		`{"filePath": "7", "limit": "41", "all": "True"}`: "{7 41 true []}",
		`{"limit": 5.0, "all": "", "scope": "a/**"}`:      "{ 5 false [a/**]}",
		`{"scope": "[\"a\", \"b\"]", "limit": null}`:      "{ 0 false [a b]}",
		`{"file_path": "a", "-i": true}`:                  "{a 0 false []}\n[Ignored, since echo takes no such argument: -i.]",
		`{"limit": "many"}`:                               `Error: argument limit must be of type integer, not "many"`,
		`[]`:                                              "Error: the arguments must be a JSON object",
	} {
		if result, err := echo.Handle(t.Context(), struct{}{}, given); err != nil || result.GetOutput() != want {
			t.Errorf("%s: got %q (%v), want %q", given, result.GetOutput(), err, want)
		}
	}
}

func TestANameMeansATool(t *testing.T) {
	specs := []*pb.ToolSpec{{Name: "read_file"}, {Name: "get_a"}, {Name: "getA"}}
	for name, want := range map[string]string{"ReadFile": "read_file", "getA": "getA", "GETA": "", "read": ""} {
		if got := tool.Find(specs, name).GetName(); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
