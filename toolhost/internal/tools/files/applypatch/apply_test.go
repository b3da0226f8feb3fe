package applypatch

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

func plan(content, body string) ([]*Change, error) {
	changes, _, err := Plan(begin+"\n"+body+"\n"+end, func(name string) (string, workspace.File, error) {
		if name != "a" {
			return name, workspace.File{}, nil
		}
		return name, workspace.File{Content: []byte(content), Exists: true}, nil
	}, secret.NewMasker(nil))
	return changes, err
}

var examples = []struct{ content, hunks, want string }{
	{"one\ntwo\n", "@@\n one\n-two\n+2", "one\n2\n"},
	{"\ufeffone\r\ncaf\xe9\r\ntwo", "-one\n+1\n@@\n-two\n+2\n+3", "\ufeff1\r\ncaf\xe9\r\n2\r\n3"},
	{"f:\n x\ng:\n x\n", "@@ g:\n- x\n+ y", "f:\n x\ng:\n y\n"},
	{"x\nx\n", "-x\n+y\n" + endOfFile, "x\ny\n"},
	{"\tkept  \nold\n", " kept\n-old\n+new\n", "\tkept  \nnew\n"},
}

func TestAMissNamesTheLineThatIsWrong(t *testing.T) {
	for hunk, want := range map[string]string{" one\n-tow\n+2": `"tow" was not found`, " one\n-three\n+3": "not found together"} {
		if _, err := plan("one\ntwo\nthree\n", update+"a\n"+hunk); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", hunk, err)
		}
	}
}

func TestHunksKeepWhatTheyDoNotChange(t *testing.T) {
	for _, c := range examples {
		if changes, err := plan(c.content, update+"a\n"+c.hunks); err != nil || string(changes[0].After.Content) != c.want {
			t.Errorf("%q on %q: %v, %v", c.hunks, c.content, changes, err)
		}
	}
}

func FuzzAPatchAppliesWholeOrNotAtAll(f *testing.F) {
	for _, c := range examples {
		f.Add(c.content, update+"a\n"+c.hunks)
	}
	f.Add("one\n", add+"b\n+new\n"+update+"a\n"+moveTo+"c\n-absent")
	f.Fuzz(func(t *testing.T, content, body string) {
		changes, err := plan(content, body)
		if (err == nil) == (len(changes) == 0) {
			t.Errorf("%v with %v", changes, err)
		}
		for _, change := range changes {
			if !strings.Contains(body, change.Path) {
				t.Errorf("it changes %q, which it does not name", change.Path)
			}
		}
	})
}
