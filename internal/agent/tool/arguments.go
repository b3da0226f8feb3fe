package tool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

// File is the argument that names a file.
type File struct {
	FilePath string `json:"file_path" jsonschema:"file path, relative to the workspace"`
	// Alias is accepted because models write it by habit. It is not advertised.
	Alias string `json:"path,omitempty"`
}

// Name returns the path, under whichever key it came.
func (f File) Name() string { return cmp.Or(f.FilePath, f.Alias) }

// The arguments of each tool: its schema, its decoding and its documentation.
// A pointer marks a required argument whose empty value means something.
//
//nolint:revive // each field's tag documents it
type (
	ReadArgs struct {
		File
		Offset int `json:"offset,omitempty" jsonschema:"first line to return; defaults to 1"`
		Limit  int `json:"limit,omitempty" jsonschema:"how many lines to return; at most 2000"`
	}
	GrepArgs struct {
		Pattern string `json:"pattern" jsonschema:"RE2 regular expression; start with (?i) to ignore case"`
		Path    string `json:"path,omitempty" jsonschema:"file or folder to search; defaults to the whole workspace"`
		Include string `json:"include,omitempty" jsonschema:"glob that files must match, such as *.go or src/**/*.{ts,tsx}"`
	}
	GlobArgs struct {
		Pattern string `json:"pattern" jsonschema:"glob such as **/*.go"`
		Path    string `json:"path,omitempty" jsonschema:"folder that the pattern is relative to; defaults to the workspace"`
	}
	EditArgs struct {
		File
		OldString  string  `json:"old_string" jsonschema:"text to replace, copied from the file without line numbers"`
		NewString  *string `json:"new_string" jsonschema:"text to put in its place"`
		ReplaceAll bool    `json:"replace_all,omitempty" jsonschema:"replace every exact match"`
	}
	WriteArgs struct {
		File
		Content *string `json:"content" jsonschema:"the whole content of the file"`
	}
	DeleteArgs struct{ File }
	CheckArgs  struct {
		Name string `json:"name" jsonschema:"the check to run"`
	}
	FetchArgs struct {
		URL    string `json:"url" jsonschema:"http or https address"`
		Offset int    `json:"offset,omitempty" jsonschema:"first line to return; defaults to 1"`
	}
	SearchArgs struct {
		Query string `json:"query" jsonschema:"what to search for"`
	}
	SpawnArgs struct {
		Agent       string   `json:"agent" jsonschema:"name of the agent to start"`
		Description string   `json:"description" jsonschema:"three to six words for the user"`
		Prompt      string   `json:"prompt" jsonschema:"the whole brief; the sub-agent sees nothing else"`
		Scope       []string `json:"scope,omitempty" jsonschema:"globs that its edits must stay within"`
	}
	WaitArgs    struct{}
	MessageArgs struct {
		ID   string `json:"id" jsonschema:"the sub-agent's run id"`
		Text string `json:"text" jsonschema:"what to tell it"`
	}
	StopArgs struct {
		ID string `json:"id" jsonschema:"the sub-agent's run id"`
	}
	ReadProposalArgs struct {
		ID     string `json:"id" jsonschema:"the proposal's id"`
		Offset int    `json:"offset,omitempty" jsonschema:"first line of the diff to return; defaults to 1"`
	}
	AcceptArgs struct {
		ID string `json:"id" jsonschema:"the proposal's id"`
	}
	RejectArgs struct {
		ID     string `json:"id" jsonschema:"the proposal's id"`
		Reason string `json:"reason" jsonschema:"what is wrong with it, for the user"`
	}
)

// Decode reads a call's arguments. Its error is worded for the model.
func Decode[Args any](arguments string) (Args, error) {
	var args Args
	err := json.Unmarshal([]byte(arguments), &args)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return args, fmt.Errorf("argument %s must be of type %s, not %s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	return args, err
}

// Missing is the error for a required argument that a call left out.
func Missing(argument string) error {
	return fmt.Errorf("%s is required", argument)
}
