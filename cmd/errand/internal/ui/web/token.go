package web

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// tokenLife is how long after its last use a token is replaced.
const tokenLife = 7 * 24 * time.Hour

// StoredToken returns the page's token, which is kept in a file so that an open tab outlasts a restart. Deleting the file replaces it.
func StoredToken(file string) (string, error) {
	token := rand.Text()
	if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) < tokenLife {
		if stored, err := os.ReadFile(file); err == nil && len(stored) == len(token) {
			return string(stored), os.Chtimes(file, time.Time{}, time.Now())
		}
	}
	return token, errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(token), 0o600))
}
