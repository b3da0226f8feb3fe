package tool

import pb "github.com/errand/errand/proto/errand/v1"

// ApplyPatch stands in for EditFile and WriteFile with models that are trained on it.
const ApplyPatch = "apply_patch"

// PatchArgs are its arguments.
type PatchArgs struct {
	Input string `json:"input" jsonschema:"the whole patch"`
}

// PatchSpec describes it.
func PatchSpec() *pb.ToolSpec {
	return &pb.ToolSpec{
		Name: ApplyPatch, Effect: pb.Effect_EFFECT_DRAFTS, Schema: `{"type":"object","properties":{"input":{"type":"string","description":"the whole patch"}},"required":["input"]}`,
		Description: "Add, change, move and delete files, all or none. The change goes into a draft that is reviewed before it is written. " +
			"Give each hunk about three lines of context. Paths are relative to the workspace.\n" +
			"*** Begin Patch\n*** Update File: PATH\n*** Move to: NEW PATH (optional)\n@@ an earlier line, such as the function's (optional)\n context\n-old\n+new\n" +
			"*** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch",
	}
}
