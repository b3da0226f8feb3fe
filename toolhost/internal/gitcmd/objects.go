package gitcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// StorePack adds a pack's objects to a repository, if they are well formed and refer to nothing that it lacks.
func StorePack(ctx context.Context, g Git, pack []byte) error {
	const emptyPackBytes = 44 // a header and a checksum
	if len(pack) <= emptyPackBytes {
		return nil
	}
	_, err := g.Feed(ctx, string(pack), "index-pack", "--strict", "--stdin")
	return err
}

// RefuseFiltered keeps a file from being committed past a filter, which might have encrypted it or stored it elsewhere.
func RefuseFiltered(ctx context.Context, g Git, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	printed, err := g.Feed(ctx, strings.Join(paths, "\x00"), "check-attr", "-z", "--stdin", "filter")
	for found := range slices.Chunk(strings.Split(printed, "\x00"), 3) {
		if len(found) == 3 && found[2] != "unspecified" && found[2] != "unset" {
			return fmt.Errorf("%s goes through the git filter %q, which errand does not run, so nothing is committed with that file", found[0], found[2])
		}
	}
	return err
}

// SignIfAsked makes commits, which come parents first, again with a signature if the person has set commit.gpgSign.
// It returns the new hash of each.
func SignIfAsked(ctx context.Context, g Git, commits []string) (signed map[string]string, err error) {
	if asked, _ := g.Run(ctx, "config", "--bool", "commit.gpgSign"); asked != "true" { // it fails if that is not set
		return nil, ctx.Err()
	}
	signed = map[string]string{}
	for _, commit := range commits {
		raw, err := g.Run(ctx, "cat-file", "commit", commit)
		if err != nil {
			return nil, err
		}
		headers, message, _ := strings.Cut(raw, "\n\n")
		signing, arguments := g, []string{"commit-tree", "-S"}
		for line := range strings.SplitSeq(headers, "\n") {
			switch key, value, _ := strings.Cut(line, " "); key {
			case "tree":
				arguments = append(arguments, value)
			case "parent":
				arguments = append(arguments, "-p", cmp.Or(signed[value], value))
			case "author", "committer":
				name, rest, _ := strings.Cut(value, " <")
				email, date, _ := strings.Cut(rest, "> ")
				variable := "GIT_" + strings.ToUpper(key)
				signing.Env = append(slices.Clip(signing.Env), variable+"_NAME="+name, variable+"_EMAIL="+email, variable+"_DATE=@"+date)
			}
		}
		if signed[commit], err = signing.Feed(ctx, message+"\n", arguments...); err != nil {
			return nil, fmt.Errorf("your git settings ask for signed commits, and signing failed: %w", err)
		}
	}
	return signed, nil
}
