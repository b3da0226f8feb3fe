package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Git runs git as a person with no configuration would, and returns what it prints, less the last line end.
func (r *Rig) Git(dir string, args ...string) string {
	r.t.Helper()
	git := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"}, args...)...)
	git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	var complaint strings.Builder
	git.Stderr = &complaint
	printed, err := git.Output()
	if err != nil {
		r.t.Fatalf("git %q: %v: %s", args, err, &complaint)
	}
	return strings.TrimSuffix(string(printed), "\n")
}

// Commit writes files, given as paths and contents in turn, and commits all of a folder, which it makes a repository if need be.
func (r *Rig) Commit(dir string, files ...string) {
	r.t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		r.Must(os.MkdirAll(filepath.Dir(path), 0o755))
		r.Must(os.WriteFile(path, []byte(files[i+1]), 0o644))
	}
	r.Git(dir, "init", "-q")
	r.Git(dir, "add", "-A")
	r.Git(dir, "commit", "-qm", "A person's commit")
}

// Remote returns the folder of a new repository, which ends in acme/NAME.
func (r *Rig) Remote(name string, files ...string) string {
	r.t.Helper()
	dir := filepath.Join(r.t.TempDir(), "acme", name)
	r.Commit(dir, files...)
	return dir
}

// RunCampaign runs a round and waits for it.
func (r *Rig) RunCampaign(request *pb.CampaignRequest) *pb.Campaign {
	r.t.Helper()
	r.Must(r.Client.RunCampaign(r.Ctx, request))
	return r.WaitCampaign(request.GetName())
}

// WaitCampaign returns a campaign once its round has ended.
func (r *Rig) WaitCampaign(name string) *pb.Campaign {
	r.t.Helper()
	ended, err := r.Client.WatchCampaign(r.Ctx, name, nil)
	r.Must(err)
	return ended
}
