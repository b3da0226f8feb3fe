package checkout

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// Remote is a repository that is cloned, and pushed to.
type Remote struct {
	URL string
	// Token, if set, is the password for an http or https URL. Otherwise git's own credential helpers and ssh keys apply.
	Token string
}

// git reaches the remote with the person's own configuration, and never asks them anything.
func (r Remote) git(dir string) gitcmd.Git {
	g := gitcmd.Git{
		Dir: dir, Settings: []string{"http.lowSpeedLimit=1", "http.lowSpeedTime=120", "gc.auto=0", "maintenance.auto=false"},
		Env: []string{
			"GIT_ALLOW_PROTOCOL=" + strings.Join(remote.Protocols, ":"), "LC_ALL=C",
			"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", gitcmd.FilesBackend,
		},
	}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "GIT_SSH") || strings.HasPrefix(variable, "GIT_SSL_") {
			g.Env = append(g.Env, variable)
		}
	}
	address, _ := remote.Parse(r.URL) // it was checked when it was stored
	g.Tethered = address.Host != ""
	if r.Token != "" && strings.HasPrefix(address.Scheme, "http") {
		// In a variable, the token is in no process list. It answers for this host alone, and no other helper is there to store it.
		helper := `!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$ERRAND_GIT_TOKEN"; }; f`
		g.Settings = append(g.Settings, "credential.helper=", fmt.Sprintf("credential.%s://%s.helper=%s", address.Scheme, address.Host, helper))
		g.Env = append(g.Env, "ERRAND_GIT_TOKEN="+r.Token)
	}
	return g
}

// Clone lays out the latest commit of a branch or a tag, or of the default branch. It takes no history.
func (r Remote) Clone(ctx context.Context, in Folder, base string) (*Checkout, error) {
	return in.fill(ctx, true, func(c *Checkout) error {
		args := []string{"clone", "-q", "--depth=1", "--no-local", "--no-checkout", "--no-tags", "--template=", "--origin=origin"}
		if base != "" {
			args = append(args, "--branch="+base)
		}
		_, err := r.git(c.held.Path).Run(ctx, append(args, "--", r.URL, c.top())...)
		return err
	})
}

// CheckOut lays out a commit that was cloned before, here or elsewhere.
func (r Remote) CheckOut(ctx context.Context, in Folder, commit string) (*Checkout, error) {
	return r.fetch(ctx, in, commit, true)
}

func (r Remote) fetch(ctx context.Context, in Folder, commit string, withFiles bool) (*Checkout, error) {
	return in.fill(ctx, withFiles, func(c *Checkout) error {
		err := c.create(ctx, commit)
		if err == nil {
			_, err = r.git(c.top()).Run(ctx, "fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", r.URL, commit)
		}
		return err
	})
}

// Tip returns the commit that a branch is at, or nothing if there is no such branch.
func (r Remote) Tip(ctx context.Context, branch string) (string, error) {
	ref := "refs/heads/" + branch
	listed, err := r.git("/").Run(ctx, "ls-remote", "--", r.URL, ref)
	for line := range strings.Lines(listed) {
		if commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); name == ref {
			return commit, nil
		}
	}
	return "", err
}
