package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// NamedPaths returns the paths in the workspace that a server's command line may mean, whether or not they exist.
// The server runs outside the sandbox, so whoever can change one of them can run any code there.
func (s Server) NamedPaths(dir string) (paths []string) {
	expand := strings.NewReplacer("${workspaceFolder}", dir, "${CLAUDE_PROJECT_DIR}", dir, "${CLAUDE_PROJECT_DIR:-.}", dir, "${PWD}", dir, "$PWD", dir).Replace
	separates := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`=;&|"'`, r) }
	var words []string
	for position, argument := range s.Command {
		// An argument is a path by itself, or holds some, as in --config=FILE and sh -c 'node FILE'.
		words = append(append(words, argument), strings.FieldsFunc(argument, separates)...)
		if position > 0 && s.Command[position-1] == "-m" {
			module := strings.ReplaceAll(argument, ".", "/")
			words = append(words, module+".py", module)
		}
	}
	if len(s.Command) > 1 && slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, filepath.Base(s.Command[0])) || slices.Equal(s.Command, []string{"node", "."}) {
		words = append(words, "package.json") // it says what they run
	}
	for _, word := range words {
		name := ExpandHome(expand(word))
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if relative, err := filepath.Rel(dir, name); err == nil && relative != "." && filepath.IsLocal(relative) {
			paths = append(paths, relative)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// coverPrograms makes the file's hash cover the files that its servers run, so that a change to one needs trusting again.
func (w *WorkspaceFile) coverPrograms(dir string) {
	digest := sha256.New()
	io.WriteString(digest, w.Hash)
	for _, server := range sortedKeys(w.Servers) {
		for _, name := range w.Servers[server].NamedPaths(dir) {
			if sum := programDigest(filepath.Join(dir, name)); sum != nil {
				fmt.Fprintf(digest, "%q %x", name, sum)
				w.Programs = append(w.Programs, name)
			}
		}
	}
	if len(w.Programs) > 0 {
		w.Hash = hex.EncodeToString(digest.Sum(nil))
	}
}

// programDigest is nil for anything but code. A database or a log that a server is given changes as it runs.
func programDigest(name string) []byte {
	data := []string{".db", ".sqlite", ".sqlite3", ".duckdb", ".log", ".jsonl", ".csv"}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || slices.Contains(data, filepath.Ext(name)) {
		return nil
	}
	digest := sha256.New()
	if file, err := os.Open(name); err == nil { // the server could not read it either
		defer file.Close()
		_, _ = io.Copy(digest, file)
	}
	return digest.Sum(nil)
}
