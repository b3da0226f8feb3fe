package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/errand/errand/internal/ids"
)

// Choice is a default model that a person has picked, with its server if that is not the usual one.
type Choice struct{ Model, BaseURL string }

func (c Choice) endpoint() string { return "local-" + ids.Digest(c.BaseURL)[:4] }

// Adopt makes a choice the default model.
func (f *File) Adopt(c Choice) {
	f.Model = c.Model
	if c.BaseURL == "" {
		return
	}
	if f.Endpoints == nil {
		f.Endpoints = map[string]Endpoint{}
	}
	if f.Models == nil {
		f.Models = map[string]Model{}
	}
	f.Endpoints[c.endpoint()], f.Models[c.Model] = Endpoint{BaseURL: c.BaseURL}, Model{Endpoint: c.endpoint()}
}

// Save adds a choice to a configuration file that names no default model, around all that is in it.
func (c Choice) Save(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil { // people keep these in a repository of their own
		path = target
	}
	earlier, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	type table = map[string]map[string]string
	content, _ := toml.Marshal(map[string]string{"model": c.Model}) // strings always encode
	content = append(content, bytes.TrimPrefix(earlier, []byte("\ufeff"))...)
	if c.BaseURL != "" {
		tables, _ := toml.Marshal(map[string]table{"endpoints": {c.endpoint(): {"base_url": c.BaseURL}}, "models": {c.Model: {"endpoint": c.endpoint()}}})
		content = append(append(content, '\n'), tables...)
	}
	if err := toml.Unmarshal(content, new(File)); err != nil {
		return fmt.Errorf("it does not go with what %s holds: %w", path, err)
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), renameio.WriteFile(path, content, 0o600, renameio.WithExistingPermissions()))
}
