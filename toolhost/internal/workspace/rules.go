package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const unprintable = "has control characters or bytes that are not UTF-8 in its name"

// Denying returns a copy that also refuses what the globs match. As in
// .gitignore, a glob without a slash matches at any depth, and one that matches
// a folder covers all that is in it.
func (w *Workspace) Denying(globs []string) *Workspace { return w.DenyingFrom(w.dir, globs) }

// DenyingFrom is Denying for globs that are relative to a folder above the workspace.
func (w *Workspace) DenyingFrom(dir string, globs []string) *Workspace {
	if len(globs) == 0 {
		return w
	}
	below, _ := Within(dir, w.dir)
	denying := *w
	denying.deny = slices.Clone(w.deny)
	for _, glob := range globs {
		glob = strings.TrimSuffix(fold(glob), "/")
		if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		denial := Denial{NewGlob(strings.TrimPrefix(path.Clean(glob), "/")), fold(below)}
		for above := denial.below; above != "."; above = path.Dir(above) {
			if denial.glob.Match(above) {
				denying.deny = append(denying.deny, Denial{NewGlob("**"), "."})
			}
		}
		denying.deny = append(denying.deny, denial)
	}
	return &denying
}

// Denial is one folded glob of a deny list.
type Denial struct {
	glob Glob
	// below is the workspace's path from the folder that the glob is relative to.
	below string
}

func (d Denial) covers(folded string) bool {
	if d.below != "." {
		folded = path.Join(d.below, folded)
	}
	return d.glob.Match(folded)
}

// Refusal says why tools may not reach a canonical path, or nothing if they may.
func (w *Workspace) Refusal(name string) string {
	if slices.Contains(w.closed, ".") {
		return closedToTools
	}
	if name == "." {
		return ""
	}
	for end := range len(name) {
		if name[end] == '/' {
			if reason := w.entryRefusal(name[:end], true); reason != "" {
				return reason
			}
		}
	}
	return w.entryRefusal(name, false)
}

const (
	closedToTools  = "holds errand's own state or configuration, which is closed to tools"
	mayHoldSecrets = "may hold secrets, so it is closed to tools"
)

// Opening returns a copy in which these canonical paths are not closed for their names. The deny list still holds.
func (w *Workspace) Opening(paths []string) *Workspace {
	if len(paths) == 0 {
		return w
	}
	opening := *w
	opening.opens = paths
	return &opening
}

// Opens reports whether a person has opened a path.
func (w *Workspace) Opens(name string) bool { return slices.Contains(w.opens, name) }

// Rules tells one set of rules for what is closed from another.
func (w *Workspace) Rules() string { return fmt.Sprint(w.deny, w.opens) }

// Withholds reports whether an entry of an open folder is closed for more than being named like a key.
// A name that tools cannot take is no secret.
func (w *Workspace) Withholds(name string, folder bool) (closed, namedLikeAKey bool) {
	if !isPlainASCII(name) {
		name = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return utf8.RuneError
			}
			return r
		}, name)
	}
	return w.namedRefusal(name, true) != "", !folder && keyName(fold(path.Base(name))) && !w.Opens(name)
}

// Denies reports whether the deny list covers a path, or a folder above it. The path may start with "..".
func (w *Workspace) Denies(name string) bool {
	for name = fold(name); name != "." && name != "/"; name = path.Dir(name) {
		if slices.ContainsFunc(w.deny, func(denial Denial) bool { return denial.covers(name) }) {
			return true
		}
	}
	return false
}

// DenyList returns the globs of Denying, for telling one policy from another.
func (w *Workspace) DenyList() []Denial { return w.deny }

// entryRefusal is Refusal for an entry of a folder that is known to be open.
func (w *Workspace) entryRefusal(name string, folder bool) string {
	if w.only != nil && !w.only(name, folder) {
		return "is outside the workspace, where only the files that git tracks can be read"
	}
	return w.namedRefusal(name, folder)
}

func (w *Workspace) namedRefusal(name string, folder bool) string {
	if !printable(name) {
		return unprintable
	}
	folded := fold(name)
	switch base := path.Base(folded); {
	case base == ".git":
		return "is part of .git, which is closed to tools"
	case slices.Contains(w.closed, folded):
		return closedToTools
	case slices.ContainsFunc(w.deny, func(denial Denial) bool { return denial.covers(folded) }):
		return "is on the user's deny list, so it is closed to tools"
	case w.Opens(name):
	case !folder && keyName(base), envName(base) && !w.virtualEnvironment(name) && !w.tracksSettings(name):
		return mayHoldSecrets
	}
	return ""
}

func envName(base string) bool {
	return base == ".env" || strings.HasPrefix(base, ".env.") && base != ".env.example"
}

// virtualEnvironment reports whether a folder is Python's, which is often called .env.
func (w *Workspace) virtualEnvironment(name string) bool {
	_, err := w.root.Lstat(name + "/pyvenv.cfg")
	return err == nil
}

func keyName(base string) bool {
	switch base {
	case "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk":
		return true
	}
	switch path.Ext(base) {
	case ".key", ".p12", ".pfx", ".ppk", ".jks", ".keystore":
		return true
	}
	return false
}

func printable(name string) bool {
	return isPlainASCII(name) || utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// fold makes equal the names that some file system treats as one: macOS ignores
// letter case and how accents are composed, and HFS+ invisible characters too.
func fold(name string) string {
	if isPlainASCII(name) {
		return strings.ToLower(name)
	}
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFC.String(name))
}

// isPlainASCII spares nearly all paths the tables of Unicode, which shows in a walk of node_modules.
func isPlainASCII(name string) bool {
	for i := range len(name) {
		if name[i] < ' ' || name[i] > '~' {
			return false
		}
	}
	return true
}
