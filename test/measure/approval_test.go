package measure

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// BenchmarkApproval compares approving 2,000 small files with writing and syncing them in a plain loop.
func BenchmarkApproval(b *testing.B) {
	need.Bubblewrap(b)
	name := func(i int) string { return fmt.Sprintf("src/%d/%d.txt", i/50, i) }
	r := rig.New(b, scripted.Steps(scripted.Call("shell", scripted.Args{"command": "find src -type f | xargs sed -i s/$/x/"}), scripted.Say("Done.")))
	for i := range 2000 {
		r.Put(name(i), fmt.Sprintln(i))
	}
	b.Run("approve", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			id := r.Run(r.Task("build", "change")).GetId()
			b.StartTimer()
			_, err := r.Client.Approve(r.Ctx, id)
			r.Must(err)
		}
	})
	b.Run("plain loop", func(b *testing.B) {
		for b.Loop() {
			for i := range 2000 {
				file, err := os.Create(filepath.Join(r.Workspace, name(i)))
				r.Must(err)
				_, err = fmt.Fprintln(file, i)
				r.Must(errors.Join(err, file.Sync(), file.Close()))
			}
		}
	})
}
