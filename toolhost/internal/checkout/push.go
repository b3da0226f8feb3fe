package checkout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
)

// Outgoing is a commit that has been made again from the log, and is ready to be pushed.
type Outgoing struct {
	*Checkout
	// Hash is the commit as it would be pushed.
	Hash string

	remote Remote
	made   *pb.Commit
}

// Remake makes an intent's commit in a checkout of its parent, which the caller removes.
func (r Remote) Remake(ctx context.Context, in Folder, blobs patch.Blobs, intent *pb.Intent) (_ *Outgoing, err error) {
	out := &Outgoing{remote: r, made: intent.GetCommit()}
	if merged := out.made.GetMerged(); merged != "" {
		out.Checkout, err = r.Merged(ctx, in, out.made.GetParent(), merged, false)
	} else {
		out.Checkout, err = r.fetch(ctx, in, out.made.GetParent(), false)
	}
	if err != nil {
		return nil, err
	}
	out.Hash, err = out.Make(ctx, blobs, intent, out.made)
	if err == nil && out.Hash != out.made.GetHash() {
		err = fmt.Errorf("this git makes commit %.12s of the files that were reviewed as %.12s", out.Hash, out.made.GetHash())
	}
	if err != nil {
		out.Remove()
		return nil, err
	}
	return out, nil
}

// SameFiles reports whether a commit of the remote has the very files that this one has.
func (o *Outgoing) SameFiles(ctx context.Context, other string) (bool, error) {
	if _, err := o.remote.git(o.top()).Run(ctx, "fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", o.remote.URL, other); err != nil {
		return false, err
	}
	trees, err := gitcmd.Sealed(o.top()).Run(ctx, "rev-parse", other+"^{tree}", o.Hash+"^{tree}")
	theirs, ours, _ := strings.Cut(trees, "\n")
	return err == nil && theirs == ours, err
}

// Sign signs the new commits if the person's settings ask for that, which changes Hash.
func (o *Outgoing) Sign(ctx context.Context) error {
	listed, err := gitcmd.Sealed(o.top()).Run(ctx, "rev-list", "--reverse", "--first-parent", o.Hash, "--not", o.made.GetParent(), "--")
	if err != nil {
		return err
	}
	signed, err := gitcmd.SignIfAsked(ctx, gitcmd.Git{Dir: o.top()}, strings.Fields(listed))
	o.Hash = cmp.Or(signed[o.Hash], o.Hash)
	return err
}

// Push moves a branch to the commit, if it is still at tip. Secrets names the variables that the person's hook must not get.
func (o *Outgoing) Push(ctx context.Context, branch, tip string, secrets []string) error {
	ref := "refs/heads/" + branch
	if err := o.runHook(ctx, fmt.Sprintln(o.Hash, o.Hash, ref, cmp.Or(tip, strings.Repeat("0", len(o.Hash)))), secrets); err != nil {
		return err
	}
	_, err := o.remote.git(o.top()).Run(ctx, "push", "-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "--force-with-lease="+ref+":"+tip, "--", o.remote.URL, o.Hash+":"+ref)
	return err
}

const hookTimeout = 10 * time.Minute

// runHook runs the person's own pre-push hook. It runs apart from the push, which has the token.
// A relative hooksPath would name the repository's own files, so that is left out.
func (o *Outgoing) runHook(ctx context.Context, input string, secrets []string) error {
	var dir string
	for _, scope := range []string{"--system", "--global"} {
		set, _ := gitcmd.Git{Dir: o.top()}.Run(ctx, "config", scope, "--includes", "--path", "core.hooksPath") // it fails if that is not set
		dir = cmp.Or(set, dir)
	}
	hook, err := exec.LookPath(filepath.Join(dir, "pre-push"))
	if !filepath.IsAbs(dir) || err != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, hook, "origin", o.remote.URL)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = o.top(), strings.NewReader(input), time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return slices.Contains(secrets, name) || o.remote.Token != "" && strings.Contains(value, o.remote.Token)
	})
	if printed, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("your pre-push hook refused it (%w): %s", err, text.Tail(secret.Mask(strings.TrimSpace(string(printed))), 600))
	}
	return nil
}
