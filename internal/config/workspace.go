package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/errand/errand/internal/text"
)

const workspaceFileName = ".errand/config.toml"

// WorkspaceFile is a workspace's own configuration, which anyone may have written.
type WorkspaceFile struct {
	// Path is absolute, with the links in the workspace's own path resolved.
	Path string
	// Hash is the SHA-256 of the bytes that were read, in hex.
	Hash   string
	Policy Policy
	// Servers are those of one of the ServerFiles, and Problems its entries that cannot be used.
	Servers  map[string]Server
	Problems []string
	// Programs are the workspace's files that its servers' commands name. Hash covers them too.
	Programs []string
	// Trusted says that the user has trusted these bytes in this workspace.
	Trusted bool
}

// LoadWorkspace reads the file of the workspace in dir. It returns nil if there is none.
func LoadWorkspace(dir, stateDir string) (*WorkspaceFile, error) {
	w, content, err := openWorkspaceFile(dir, workspaceFileName)
	if w == nil {
		return nil, err
	}
	doc := document{path: w.Path, text: content}
	if err := decode(&doc, &w.Policy); err != nil {
		return nil, err
	}
	doc.validatePolicy(&w.Policy)
	if err := doc.err(); err != nil {
		return nil, err
	}
	return w, w.readTrust(stateDir)
}

// AgentFile stands for an agent file with this text, in the workspace in dir, whose links must be resolved.
func AgentFile(dir, name, text, stateDir string) (*WorkspaceFile, error) {
	w := &WorkspaceFile{Path: filepath.Join(dir, name), Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
	return w, w.readTrust(stateDir)
}

func openWorkspaceFile(dir, name string) (w *WorkspaceFile, content string, err error) {
	_, err = os.Lstat(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, "", nil
	}
	dir, err = filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, "", fmt.Errorf("resolve workspace: %w", err)
	}
	w = &WorkspaceFile{Path: filepath.Join(dir, name)}
	if content, w.Hash, err = readWorkspaceFile(dir, name); err != nil {
		return nil, "", fmt.Errorf("%s: %w", w.Path, err)
	}
	return w, content, nil
}

func (w *WorkspaceFile) readTrust(stateDir string) error {
	recorded, err := os.ReadFile(w.trustRecord(stateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read trust record: %w", err)
	}
	w.Trusted = string(recorded) == w.trustLine()
	return nil
}

// readWorkspaceFile takes the text and the hash from one read, so that they cannot differ.
func readWorkspaceFile(dir, name string) (content, hash string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", "", err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", "", errors.Join(errors.New("not a regular file"), err)
	}
	digest := sha256.New()
	content, err = text.Read(io.TeeReader(file, digest), maxFileSize)
	return content, hex.EncodeToString(digest.Sum(nil)), err
}

// Trust records that the user accepts the bytes that were loaded, in place of any earlier version.
func (w *WorkspaceFile) Trust(stateDir string) error {
	record := w.trustRecord(stateDir)
	if err := os.MkdirAll(filepath.Dir(record), 0o700); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	if err := renameio.WriteFile(record, []byte(w.trustLine()), 0o600); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	w.Trusted = true
	return nil
}

// trustRecord is a file per workspace, so that two commands never update the same list.
func (w *WorkspaceFile) trustRecord(stateDir string) string {
	name := sha256.Sum256([]byte(w.Path))
	return filepath.Join(stateDir, "trust", hex.EncodeToString(name[:]))
}

func (w *WorkspaceFile) trustLine() string { return w.Hash + "  " + w.Path + "\n" }

// Combine returns the policy in force, and warnings about what it left out.
// A workspace, which may be nil, can always restrict; it can permit only once trusted.
func Combine(user Policy, w *WorkspaceFile) (Policy, []string) {
	if w == nil {
		return user, nil
	}
	combined := user
	combined.Deny = slices.Concat(user.Deny, w.Policy.Deny)
	if len(w.Policy.Allow)+len(w.Policy.Checks) == 0 {
		return combined, nil
	}
	if !w.Trusted {
		return combined, []string{workspaceFileName + " is new or has changed, so its allow and checks are ignored: read it, then run `errand trust`"}
	}
	combined.Allow = slices.Concat(user.Allow, w.Policy.Allow)
	combined.Checks = map[string]Check{}
	maps.Copy(combined.Checks, w.Policy.Checks)
	maps.Copy(combined.Checks, user.Checks)
	return combined, nil
}
