// Package remote says which git URLs and branch names errand takes, and what people call a repository.
package remote

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// Protocols are those over which git may reach a repository. Others, such as ext, run a program.
var Protocols = []string{"https", "http", "ssh", "git", "file"}

// Any is the glob that allows every repository.
const Any = "**"

const maxBytes = 1000

// Address is where a repository is. A folder has no host.
type Address struct{ Scheme, Host, Path string }

// Parse reads a URL, an absolute path, or host:path as scp has it. Its errors never repeat the text, which may hold a password.
func Parse(repository string) (Address, error) {
	var address Address
	switch host, rest, scp := strings.Cut(repository, ":"); {
	case len(repository) > maxBytes || strings.ContainsFunc(repository, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }):
		return address, errors.New("it is too long, or has a character that cannot be shown")
	case strings.HasPrefix(repository, "/"):
		address = Address{"file", "", repository}
	case strings.Contains(repository, "://"):
		parsed, err := url.Parse(repository)
		if err != nil || !slices.Contains(Protocols, host) || strings.ContainsAny(repository, "?#") || (parsed.Host == "") != (host == "file") {
			return address, errors.New("it is no https, http, ssh, git or file URL of a repository")
		}
		if _, secret := parsed.User.Password(); secret || parsed.User != nil && host != "ssh" {
			return address, errors.New("it has a user or a password in it, which would be stored: take that out, and give a token under [forges]")
		}
		address = Address{host, parsed.Host, parsed.Path}
	case scp && host != "" && !strings.ContainsAny(host, "/ ") && !strings.HasPrefix(rest, ":"):
		address = Address{"ssh", host[strings.LastIndexByte(host, '@')+1:], rest}
		if strings.Contains(rest, "@") && !strings.Contains(host, "@") {
			return address, errors.New("it seems to have a password in it: take that out")
		}
	default:
		return address, errors.New("it is no git URL, such as https://host/owner/name.git or git@host:owner/name.git, and no folder")
	}
	// A glob that ends in acme/** must not allow acme/../other.
	if strings.HasPrefix(repository, "-") || strings.HasPrefix(address.Host, "-") || strings.Trim(address.Path, "/") == "" ||
		strings.Contains(address.Path, `\`) || slices.Contains(strings.Split(address.Path, "/"), "..") {
		return address, errors.New("its path is empty, or has .. or a backslash in it, or it starts with a hyphen")
	}
	if address.Host != "" && strings.Contains(repository, " ") {
		return address, errors.New("it has a space in it: give one repository a line")
	}
	return address, nil
}

// Project is the path without what may or may not be written: outer slashes and .git.
func (a Address) Project() string {
	return strings.Trim(strings.TrimSuffix(strings.TrimRight(a.Path, "/"), ".git"), "/")
}

// Name returns what people call a repository, such as "acme/billing".
func Name(repository string) string {
	address, _ := Parse(repository) // it was checked when it was stored
	owner, name := path.Split(address.Project())
	return path.Join(path.Base(owner), name)
}

// Identity is the same for every way to write one repository. Forges ignore letter case, and disks may not.
func Identity(repository string) string {
	address, _ := Parse(repository) // it has been checked
	if address.Host == "" {
		return path.Clean(address.Path)
	}
	return strings.ToLower(address.Host + "/" + address.Project())
}

// Allowed reports whether a repository is sound and matches one of the globs.
func Allowed(globs []string, repository string) bool {
	_, err := Parse(repository)
	return err == nil && slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, repository) })
}

// CheckBranch says why git would not take a name for a branch. It has the rules of git check-ref-format, for a client without git.
func CheckBranch(name string) error {
	badPart := func(part string) bool { return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") }
	if name == "HEAD" || name == "@" || len(name) > 200 || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "refs/") || strings.HasSuffix(name, ".") ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.ContainsAny(name, ` ~^:?*[\`) ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) || slices.ContainsFunc(strings.Split(name, "/"), badPart) {
		return fmt.Errorf("%q is no name for a branch, such as fix/typos", name)
	}
	return nil
}

// Called reports whether a name is a repository's: its URL, or any end of its path.
func Called(repository, name string) bool {
	if _, err := Parse(name); err == nil {
		return Identity(name) == Identity(repository)
	}
	return strings.HasSuffix(strings.ToLower("/"+strings.TrimSuffix(Identity(repository), ".git")), strings.ToLower("/"+strings.TrimSuffix(name, ".git")))
}
