package main

import (
	"bufio"
	"io"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/rig"
)

func TestItPrintsAWriteAsItHappens(t *testing.T) {
	r := rig.New(t, scripted.Steps(scripted.Call("write_file", scripted.Args{"file_path": "new.txt", "content": "new\n"}), scripted.Say("Done.")))
	printed, out := io.Pipe()
	go func() { out.CloseWithError(printWrites(r.Ctx, r.Client, out)) }()
	id := r.Submit(r.Task("build", "write", "**"))
	line, err := bufio.NewReader(printed).ReadString('\n')
	if want := id + ` wrote "new.txt" in "test"` + "\n"; line != want {
		t.Errorf("got %q (%v), want %q", line, err, want)
	}
}
