package workspace

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// meant returns a path that a model wrote as the view spells it. One that exists as written is kept. Otherwise
// a backslash separates folders, ~ is not a name, and each name takes the Unicode form in which it is stored.
func (v View) meant(name string) (string, error) {
	if len(name) > maxPathBytes || !strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || r == '~' || r > '\x7f' }) || v.has(name) {
		return name, nil
	}
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	if parts[0] == "~" && !v.has("~") {
		return "", fmt.Errorf("%s is in the home folder, which is outside the workspace; use a path relative to the workspace", name)
	}
	for i, written := range parts {
		for _, form := range []string{written, norm.NFC.String(written), norm.NFD.String(written), written} {
			parts[i] = form
			if norm.NFC.IsNormalString(form) && norm.NFD.IsNormalString(form) || v.has(strings.Join(parts[:i+1], "/")) {
				break
			}
		}
	}
	return strings.Join(parts, "/"), nil
}

// has reports whether the disk or the draft has anything at a path.
func (v View) has(name string) bool {
	name = filepath.Clean(name)
	if filepath.IsAbs(name) {
		name, _ = Within(v.dir, name)
	}
	_, err := v.root.Lstat(name)
	return err == nil || v.Drafts(name) || v.IsFolder(name)
}

// Find is Resolve for a path that a model wrote.
func (v View) Find(name string) (string, error) {
	name, err := v.meant(name)
	if err != nil {
		return "", err
	}
	if name, err = v.Resolve(name); err != nil {
		return "", v.withLikelyPath(err)
	}
	return v.inStoredCase(name), nil
}

// FindEntry is Locate for a path that a model wrote.
func (v View) FindEntry(name string) (string, error) {
	name, err := v.meant(name)
	if err != nil {
		return "", err
	}
	if name, err = v.Locate(name); err != nil {
		return "", v.withLikelyPath(err)
	}
	return v.inStoredCase(name), nil
}

// withLikelyPath names the file that a model probably meant, when it has made up a folder to put before a relative path.
func (v View) withLikelyPath(err error) error {
	outside, ok := errors.AsType[OutsideError](err)
	if !ok || !strings.HasPrefix(outside.Name, "/") {
		return err
	}
	for rest, more := outside.Name[1:], true; more; _, rest, more = strings.Cut(rest, "/") {
		path, err := v.Resolve(rest)
		if err != nil {
			continue
		}
		if file, err := v.Read(path); err == nil && file.Exists {
			outside.likely = path
			break
		}
	}
	return outside
}
