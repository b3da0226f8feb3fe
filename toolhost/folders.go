package toolhost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/upload"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Folders is the person's side of uploads. The cluster's gate merges, checks and writes on its copy, and
// this side repeats each write on the folder itself, if it is one that the person has asked for here.
type Folders struct {
	Bus      *bus.Bus
	StateDir string
	// Config returns the person's own settings for a folder.
	Config func(dir string) (Config, error)
}

// uploadedFolder is what is kept of one, so that a write that was cut short is finished by the next command.
type uploadedFolder struct {
	Dir string `json:"dir"`
	// Repeated is the sequence up to which the copy's writes have been made here.
	Repeated uint64 `json:"repeated"`
	// Approved has, by path, the hash of the content that the person last approved.
	Approved map[string]string `json:"approved"`
	// Undoing is set while they have asked for approved files to be taken back.
	Undoing bool `json:"undoing"`

	Folders `json:"-"`
	name    string
	files   *workspace.Workspace
}

func (f Folders) recordOf(name string) string { return filepath.Join(f.StateDir, "uploaded", name) }

// Add uploads a folder, and returns its workspace's name.
func (f Folders) Add(ctx context.Context, dir string) (name string, sent upload.Summary, err error) {
	user, err := f.Bus.User(ctx)
	machine, _ := os.Hostname() // without one, the path alone tells folders apart
	name = bus.UploadOf(user, machine+dir)
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(f.recordOf(name)), 0o700)); err != nil {
		return "", sent, err
	}
	err = f.with(ctx, name, dir, func(u *uploadedFolder) (err error) {
		sent, err = u.send(ctx)
		return err
	})
	return name, sent, err
}

func (f Folders) has(name string) bool {
	if !bus.IsUpload(name) {
		return false
	}
	_, err := os.Stat(f.recordOf(name))
	return err == nil
}

// Send brings a workspace up to date, if it is the upload of a folder here.
func (f Folders) Send(ctx context.Context, name string) error {
	if !f.has(name) {
		return nil
	}
	return f.with(ctx, name, "", func(u *uploadedFolder) error {
		_, err := u.send(ctx)
		return err
	})
}

// Finish makes the writes that the cluster has made on its copy and an interrupted command has not made here. It reports whether there were any.
func (f Folders) Finish(ctx context.Context, name string) (wrote bool, err error) {
	if !f.has(name) {
		return false, nil
	}
	err = f.with(ctx, name, "", func(u *uploadedFolder) error {
		before := u.Repeated
		err := u.repeatWrites(ctx)
		wrote = u.Repeated > before
		return err
	})
	return wrote, err
}

// Decide has ask carry a request out and, if the workspace is such an upload, writes the result to the folder.
func (f Folders) Decide(ctx context.Context, name string, request *pb.GateRequest, ask func() (*pb.GateResponse, error)) (response *pb.GateResponse, err error) {
	request.HasFolder = f.has(name)
	if !request.GetHasFolder() || !writesFolder(request) || request.GetMayApprove() != nil {
		return ask()
	}
	err = f.with(ctx, name, "", func(u *uploadedFolder) (err error) {
		if _, err := u.send(ctx); err != nil {
			return err
		}
		if err := u.permit(ctx, request); err != nil {
			return err
		}
		if response, err = ask(); err != nil {
			return err
		}
		if err := u.repeatWrites(ctx); err != nil {
			response = nil
			return err
		}
		u.Undoing = false
		return u.save()
	})
	return response, err
}

// with runs work while no other command uses the folder. Dir is for one that is new.
func (f Folders) with(ctx context.Context, name, dir string, work func(*uploadedFolder) error) error {
	lock := flock.New(f.recordOf(name) + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	u := &uploadedFolder{Folders: f, name: name, Dir: dir, Approved: map[string]string{}}
	if record, err := os.ReadFile(f.recordOf(name)); !errors.Is(err, fs.ErrNotExist) {
		if err := cmp.Or(err, json.Unmarshal(record, u)); err != nil {
			return fmt.Errorf("%s: %w", f.recordOf(name), err)
		}
	}
	last, err := f.Bus.Last(ctx, bus.Intents(name))
	if err != nil {
		return err
	} else if len(u.Approved) == 0 || u.Repeated > last.GetSequence() { // nothing can be owed, or the cluster has a new store
		u.Repeated = last.GetSequence()
	}
	own, err := f.Config(u.Dir)
	if err != nil {
		return err
	}
	h, policy, err := own.inspect(ctx)
	if err != nil {
		return err
	}
	defer h.files.Close()
	u.files = policy.files
	return work(u)
}

func (u *uploadedFolder) save() error {
	record, _ := json.Marshal(u) // it holds only strings and numbers
	file, err := os.OpenFile(u.recordOf(u.name)+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(record)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), u.recordOf(u.name))
}

func (u *uploadedFolder) ask(ctx context.Context, workspace string, part *pb.Upload) ([]int32, error) {
	toolhost := bus.Toolhost{Bus: u.Bus, Workspace: workspace, Waits: func(wait *pb.Notice) error { return errors.New(wait.GetText()) }}
	response, err := toolhost.Gate(ctx, &pb.GateRequest{Operation: &pb.GateRequest_Upload{Upload: part}})
	if err == nil && response.GetRefusal() != "" {
		err = errors.New(response.GetRefusal())
	}
	return response.GetMissing(), err
}

// send first makes the writes that an earlier command left owing, or the upload would take them back on the copy.
func (u *uploadedFolder) send(ctx context.Context) (upload.Summary, error) {
	served, err := u.Bus.Served(ctx, u.name)
	if err == nil && !served {
		_, err = u.ask(ctx, bus.Uploads, &pb.Upload{Workspace: u.name})
	}
	if err == nil {
		err = u.repeatWrites(ctx)
	}
	if err != nil {
		return upload.Summary{}, err
	}
	return upload.Send(ctx, u.files, func(part *pb.Upload) ([]int32, error) { return u.ask(ctx, u.name, part) })
}

// permit records what a request may write, before it is sent. It refuses what could not be written here.
func (u *uploadedFolder) permit(ctx context.Context, request *pb.GateRequest) error {
	fold, err := taskstate.Read(ctx, u.Bus, request.GetTask(), bus.Proposals(request.GetTask()))
	if err != nil {
		return err
	}
	for _, id := range request.GetApprove().GetProposals() {
		switch proposal := fold.Proposal(id); {
		case taskstate.IsAction(proposal):
		case taskstate.IsGit(proposal):
			return errors.New("an upload has no history, so its commits cannot be applied here: reject them, and approve the files")
		default:
			if _, err := (workspace.View{Workspace: u.files}).Locate(proposal.GetPath()); err != nil {
				return err
			}
			u.Approved[proposal.GetPath()] = proposal.GetHash()
		}
	}
	u.Undoing = request.GetUndo() != nil || request.GetRewind() != nil
	return u.save()
}

// repeatWrites makes here each write that the copy's gate has finished since the last time.
func (u *uploadedFolder) repeatWrites(ctx context.Context) error {
	var intent *pb.Intent
	var failure error
	_, err := u.Bus.Read(ctx, bus.Intents(u.name), u.Repeated, func(event *pb.Event) error {
		if event.GetIntentSettled() == nil {
			intent = event.GetIntent()
			return nil
		}
		if intent.GetObstacle() == nil && len(intent.GetWrites()) > 0 {
			if err := u.repeat(ctx, intent); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				failure = fmt.Errorf("nothing was written to %s, although the cluster counts it as written: %w. 'errand diff %s' has the change", u.Dir, err, intent.GetTask())
			}
		}
		intent, u.Repeated = nil, event.GetSequence()
		return nil
	})
	return errors.Join(failure, err, u.save())
}

func (u *uploadedFolder) repeat(ctx context.Context, intent *pb.Intent) error {
	for _, write := range intent.GetWrites() {
		change := write.GetChange()
		if hash, approved := u.Approved[change.GetPath()]; !approved || hash != change.GetHash() && !u.Undoing {
			return fmt.Errorf("that change to %s was not approved on this machine", change.GetPath())
		}
	}
	writes := &pb.Intent{Conversation: intent.GetConversation(), Writes: intent.GetWrites()}
	return gate.Folder{Bus: u.Bus, Name: u.name, Dir: u.Dir, StateDir: u.StateDir, Tree: u.files}.Repeat(ctx, writes)
}
