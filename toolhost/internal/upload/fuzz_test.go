package upload

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// uploadOf reads one entry from each line: "PATH=CONTENT" for a file, or "PATH>TARGET" for a link. It also returns the lines by path.
func uploadOf(t *testing.T, listing string) (*pb.Upload, map[string]string) {
	sent, manifest, lines := new(pb.Upload), new(pb.Manifest), map[string]string{}
	add := func(content []byte) string {
		sent.Parts = append(sent.Parts, &pb.Part{Hash: bus.Hash(content), Data: content})
		return bus.Hash(content)
	}
	for line := range strings.SplitSeq(listing, "\n") {
		if at := strings.IndexAny(line, "=>"); at >= 0 && lines[line[:at]] == "" {
			mode := map[byte]fs.FileMode{'=': 0o644, '>': fs.ModeSymlink}[line[at]]
			manifest.Files = append(manifest.Files, &pb.ManifestEntry{Path: line[:at], Hash: add([]byte(line[at+1:])), Mode: uint32(mode)})
			lines[line[:at]] = line
		}
	}
	encoded, err := proto.Marshal(manifest)
	if err != nil {
		t.Skip("a path is not UTF-8")
	}
	sent.Manifest = add(encoded)
	return sent, lines
}

func listingOf(t *testing.T, dir string) map[string]string {
	lines := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			lines[name] = name + ">" + target
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		lines[name] = name + "=" + string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func FuzzACopyMatchesItsLatestManifest(f *testing.F) {
	f.Add("a=1\nsrc/b=2\nlink>src", "a/b=1\nsrc=2\nlink/b=2")
	f.Add("up>..\nhere>.", "up/x=1\nhere/.git/config=1")
	f.Add("../x=1\n.GIT/config=1", "a>b\na/config=1")
	f.Add("d/f=1\nlink>d", "d/f=1\nlink/f=1")
	f.Fuzz(func(t *testing.T, first, second string) {
		top := t.TempDir()
		copied := Copy(filepath.Join(top, "copy"))
		if err := os.MkdirAll(copied.Files(), 0o700); err != nil {
			t.Fatal(err)
		}
		for _, listing := range []string{first, second} {
			sent, want := uploadOf(t, listing)
			missing, err := copied.Receive(sent)
			if got := listingOf(t, copied.Files()); err == nil && (len(missing) > 0 || !maps.Equal(got, want)) {
				t.Fatalf("the copy has %q and misses %v, want %q", got, missing, want)
			}
			for name := range listingOf(t, top) {
				inPlace := strings.HasPrefix(name, "copy/files/") || strings.HasPrefix(name, "copy/incoming/")
				if !inPlace || strings.Contains(strings.ToLower(name)+"/", "/.git/") {
					t.Fatalf("%s was written", name)
				}
			}
		}
	})
}
