// Package files is the tools that read, search and edit a view of the workspace. It
// never writes. Outputs and errors are worded for the model.
package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/picture"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Tools returns the file tools.
var Tools = sync.OnceValue(func() []tools.Tool {
	all := []tools.Tool{readTool(), grepTool(), globTool(), editTool(), writeTool(), deleteTool(), moveTool(), revertTool()}
	// A call may hold files of up to 16 MiB, so their number bounds the memory.
	slots := make(chan struct{}, 8*runtime.GOMAXPROCS(0))
	for i, each := range all {
		all[i].Handle = func(ctx context.Context, call *tools.Call, arguments string) (*pb.ToolResult, error) {
			slots <- struct{}{}
			defer func() { <-slots }()
			untimed := call.Untimed
			call.Untimed = func(wait func(context.Context)) context.Context { // a call that waits for a person holds no file
				<-slots
				defer func() { slots <- struct{}{} }()
				return untimed(wait)
			}
			return each.Handle(ctx, call, arguments)
		}
	}
	return all
})

// File is the argument that names a file.
type File struct {
	FilePath string `json:"file_path" jsonschema:"file path, relative to the workspace"`
	Alias    string `json:"path,omitempty"`
}

// Name returns the path, under whichever key it came.
func (f File) Name() string { return cmp.Or(f.FilePath, f.Alias) }

// open returns the text file that a call names, which need not exist.
func open(v workspace.View, name File) (string, workspace.File, error) {
	if name.Name() == "" {
		return "", workspace.File{}, tool.Missing("file_path")
	}
	path, err := v.Find(name.Name())
	if err != nil {
		return "", workspace.File{}, err
	}
	file, err := v.Read(path)
	if err == nil {
		err = checkText(path, file.Content)
	}
	if err != nil {
		return "", workspace.File{}, err
	}
	return path, file, nil
}

func openExisting(v workspace.View, name File) (string, workspace.File, error) {
	path, file, err := open(v, name)
	if err != nil || file.Exists {
		return path, file, err
	}
	if v.IsFolder(path) {
		return "", file, fmt.Errorf("%s is a folder; list its files with glob", path)
	}
	return "", file, fmt.Errorf("%s %w", path, errNoFile)
}

var errNoFile = errors.New("does not exist; find files with glob")

// imageError is a file that only read_file can use.
type imageError struct {
	path    string
	content []byte
}

func (e imageError) Error() string {
	return e.path + " is an image, which is binary; this tool handles only text"
}

// checkText refuses the content that tools neither show nor draft.
func checkText(subject string, content []byte) error {
	switch {
	case len(content) > workspace.MaxFileBytes:
		return fmt.Errorf("%s is larger than %d MiB, the most that tools handle", subject, workspace.MaxFileBytes>>20)
	case picture.Is(content):
		return imageError{subject, content}
	case workspace.IsUTF16(content):
		return fmt.Errorf("%s is UTF-16, which tools treat as binary; they handle it once it is saved as UTF-8", subject)
	case bytes.IndexByte(content, 0) >= 0:
		return fmt.Errorf("%s is binary (it has a NUL byte); tools handle only text", subject)
	case secret.HoldsPrivateKey(content):
		return fmt.Errorf("%s holds a private key, so it is a secret and closed to tools", subject)
	}
	return nil
}
