package main

import (
	"cmp"
	"os"
	"os/exec"
	"strings"

	pb "github.com/errand/errand/proto/errand/v1"
)

// gitAuthor returns who git would commit as in a folder, or nil if the person has not said. It does not let git guess.
func gitAuthor(dir string) *pb.Author {
	setting := func(variable, key string) string {
		ask := exec.Command("git", "config", "--get", key)
		ask.Dir = dir
		value, _ := ask.Output() // it is not set, or there is no git on this machine
		return strings.ToValidUTF8(cmp.Or(os.Getenv(variable), strings.TrimSpace(string(value))), "")
	}
	author := &pb.Author{Name: setting("GIT_AUTHOR_NAME", "user.name"), Email: setting("GIT_AUTHOR_EMAIL", "user.email")}
	if author.GetName()+author.GetEmail() == "" {
		return nil
	}
	return author
}
