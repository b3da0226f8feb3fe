// Package repolist reads a list of repositories as people make it.
package repolist

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/text"
)

const maxBytes = 8 << 20

// Load reads the list in a file, or on standard input for "-". It also returns a note of each line that it passed over.
func Load(path string) (repositories, notes []string, err error) {
	name, input := "standard input", io.Reader(os.Stdin)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		defer file.Close()
		name, input = path, file
	}
	content, err := text.Read(input, maxBytes)
	if err == nil {
		repositories, notes, err = parse(content)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	return repositories, notes, nil
}

func parse(content string) (repositories, notes []string, err error) {
	first := map[string]int{}
	for index, line := range strings.Split(content, "\n") {
		line, _, _ = strings.Cut(" "+strings.ReplaceAll(strings.TrimPrefix(line, "\ufeff"), "\t", " "), " #") // lists get joined, marks and all
		line = strings.Trim(strings.TrimSpace(line), `"'`)
		if line == "" {
			continue
		}
		repository, err := locate(line)
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", index+1, err)
		}
		if earlier, repeated := first[remote.Identity(repository)]; repeated {
			notes = append(notes, fmt.Sprintf("Line %d repeats line %d, and is left out.", index+1, earlier))
			continue
		}
		first[remote.Identity(repository)], repositories = index+1, append(repositories, repository)
	}
	if len(repositories) == 0 {
		return nil, nil, errors.New("it lists no repository: give a git URL or a folder on each line")
	}
	return repositories, notes, nil
}

// locate makes a folder's path absolute, and checks a URL.
func locate(line string) (string, error) {
	if scheme, rest, isURL := strings.Cut(line, "://"); isURL {
		line = strings.ToLower(scheme) + "://" + rest
	} else if strings.HasPrefix(line, "~/") {
		line = filepath.Clean(config.ExpandHome(line))
	} else if info, err := os.Stat(line); err == nil && info.IsDir() {
		if line, err = filepath.Abs(line); err != nil {
			return "", err
		}
	}
	_, err := remote.Parse(line)
	return line, err
}
