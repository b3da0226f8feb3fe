package toolhost

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/secretscan"
)

// checkouts are those that the toolhost has on its disk. Each stays until its task has ended and no call uses it.
type checkouts struct {
	sweep sync.Once
	kept  sync.WaitGroup

	mu     sync.Mutex
	byTask map[string][]*sharedCheckout
}

// sharedCheckout is one checkout with its users.
type sharedCheckout struct {
	// commit is empty until a clone has shown it.
	commit string
	users  sync.WaitGroup
	made   chan struct{}
	host   *host
	err    error
}

func (p *process) checkoutFolder() checkout.Folder {
	folder := checkout.Folder(filepath.Join(p.StateDir, "checkouts"))
	p.checkouts.sweep.Do(folder.Sweep)
	return folder
}

// acquireCheckout returns the host of a task's checkout, and makes that if it has to.
func (r router) acquireCheckout(task string, wanted *pb.Checkout) (h *host, release func(), err error) {
	if wanted == nil || wanted.GetRepository() != r.repository || r.folder == nil && bus.CheckoutOf(r.repository, task) != r.name {
		return nil, nil, fmt.Errorf("the task has no checkout in workspace %s", r.name)
	}
	c := &r.checkouts
	c.mu.Lock()
	at := slices.IndexFunc(c.byTask[task], func(l *sharedCheckout) bool { return l.commit == wanted.GetCommit() || wanted.GetCommit() == "" })
	if at < 0 {
		if c.byTask == nil {
			c.byTask = map[string][]*sharedCheckout{}
		}
		fresh := &sharedCheckout{commit: wanted.GetCommit(), made: make(chan struct{})}
		at, c.byTask[task] = len(c.byTask[task]), append(c.byTask[task], fresh)
		c.kept.Go(func() { r.keep(task, proto.CloneOf(wanted), fresh) })
	}
	l := c.byTask[task][at]
	l.users.Add(1)
	c.mu.Unlock()
	<-l.made
	if l.err != nil {
		l.users.Done()
		return nil, nil, l.err
	}
	return l.host, l.users.Done, nil
}

// keep makes a checkout, and removes it in the end.
func (r router) keep(task string, wanted *pb.Checkout, l *sharedCheckout) {
	ctx, cancel := context.WithCancel(r.serving)
	defer cancel()
	files, err := r.checkOut(ctx, wanted)
	if err == nil {
		defer files.Remove()
		wanted.Commit, wanted.Base = files.Commit, cmp.Or(files.Base, wanted.GetBase())
		_, noForge := r.settings().forges.Project(r.repository)
		wanted.MergeCommit, wanted.Conflicts, wanted.HasForge = files.Merged, files.Conflicts, noForge == nil
		l.host, err = r.hostOf(ctx, task, wanted, files)
	}
	c := &r.checkouts
	c.mu.Lock()
	l.commit, l.err = wanted.GetCommit(), err
	c.mu.Unlock()
	if err == nil {
		close(l.made)
		defer func() { cancel(); l.host.close() }()
		_ = lifetime.Wait(ctx, r.Bus, lifetime.TaskClosed(task)) // whatever ends the wait, it can be made again
	}
	c.mu.Lock()
	c.byTask[task] = slices.DeleteFunc(c.byTask[task], func(other *sharedCheckout) bool { return other == l })
	if len(c.byTask[task]) == 0 {
		delete(c.byTask, task)
	}
	c.mu.Unlock()
	if err != nil {
		close(l.made)
	}
	l.users.Wait()
}

func (r router) checkOut(ctx context.Context, wanted *pb.Checkout) (*checkout.Checkout, error) {
	switch {
	case r.folder != nil:
		return r.localBranch(wanted).CheckOut(ctx, r.checkoutFolder(), wanted.GetCommit())
	case wanted.GetMerge() != "":
		return r.checkOutMerge(ctx, wanted)
	case wanted.GetCommit() == "":
		return r.remote(r.repository).Clone(ctx, r.checkoutFolder(), wanted.GetBase())
	}
	return r.remote(r.repository).CheckOut(ctx, r.checkoutFolder(), wanted.GetCommit())
}

func (r router) checkOutMerge(ctx context.Context, wanted *pb.Checkout) (*checkout.Checkout, error) {
	from, commits := r.remote(r.repository), []string{wanted.GetCommit(), wanted.GetMergeCommit()}
	for i, branch := range []string{wanted.GetBranch(), wanted.GetMerge()} {
		if commits[i] != "" {
			continue
		}
		tip, err := from.Tip(ctx, branch)
		if err != nil || tip == "" {
			return nil, cmp.Or(err, fmt.Errorf("there is no branch %s any more", branch))
		}
		commits[i] = tip
	}
	return from.Merged(ctx, r.checkoutFolder(), commits[0], commits[1], true)
}

func (r router) hostOf(ctx context.Context, task string, wanted *pb.Checkout, files *checkout.Checkout) (*host, error) {
	if r.folder == nil && wanted.GetBase() == wanted.GetBranch() && !wanted.GetAmends() {
		return nil, fmt.Errorf("%s is the branch that it starts from: publish on another, or name that one with --base", wanted.GetBranch())
	}
	var own string
	if r.folder != nil {
		own = r.folder.files.Dir()
	}
	h, err := r.open(ctx, r.name, files.Dir, r.runner.ForCheckout(wanted.GetBranch(), own))
	if err != nil {
		return nil, err
	}
	h.folder, h.checkout, h.commands.Commit, h.secrets = r.folder, wanted, files.Head, secretscan.ForClone(ctx)
	h.hasCommitHooks = own != "" && gitview.HasCommitHooks(ctx, own)
	laidOut := gate.Checkout{Bus: r.Bus, Task: task, Request: wanted, Git: files, Tree: h.files}
	h.target = gate.Remote{Checkout: laidOut}
	if r.folder != nil {
		h.target = gate.Branch{Checkout: laidOut, Local: r.localBranch(wanted), StateDir: r.StateDir}
	}
	if h.gate, err = gate.Open(ctx, r.Bus, r.name, h.target, bus.Proposals(task)); err != nil {
		h.close()
	}
	return h, err
}
