package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/crypto/bcrypt"

	"github.com/errand/errand/deploy/nats"
	"github.com/errand/errand/internal/text"
)

const (
	stateFile    = "cluster.json"
	toolhostFile = "toolhost.toml"
)

var roles = []string{"coordinator", "toolhost", "worker", "observer", "admin"}

// cluster is what accounts.conf is made from. It has no password, only hashes.
type cluster struct {
	URL    string            `json:"url"`
	CA     string            `json:"ca"`
	Roles  map[string]string `json:"roles"`
	People map[string]person `json:"people"`

	dir string
}

type person struct {
	Hash string `json:"hash"`
}

// AddUser gives a person a login, and returns the file that holds it.
func AddUser(dir, name string, approver bool) (file string, err error) {
	if !regexp.MustCompile(`^[a-z0-9][a-z0-9._@-]{0,63}$`).MatchString(name) || slices.Contains(roles, name) {
		return "", fmt.Errorf("a name is up to 64 lower-case letters, digits and . _ @ -, and none of %s", strings.Join(roles, ", "))
	}
	return filepath.Join(dir, name+".toml"), change(dir, func(c *cluster) error {
		if _, exists := c.People[name]; exists {
			return fmt.Errorf("%s is a user already. For a new password or role, remove and add them", name)
		}
		login, hash := c.newLogin(name)
		c.People[name] = person{hash}
		if err := c.setApprover(name, approver); err != nil {
			return err
		}
		return c.write(name+".toml", login)
	})
}

// RemoveUser takes a person's login away.
func RemoveUser(dir, name string) error {
	return change(dir, func(c *cluster) error {
		if _, exists := c.People[name]; !exists {
			return fmt.Errorf("there is no user %q. The cluster has: %s", name, cmp.Or(text.List(slices.Sorted(maps.Keys(c.People)), 20), "nobody"))
		}
		delete(c.People, name)
		if err := os.Remove(filepath.Join(dir, name+".toml")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return c.setApprover(name, false)
	})
}

func change(dir string, edit func(*cluster) error) error {
	state := filepath.Join(dir, stateFile)
	if _, err := os.Stat(state); err != nil {
		return fmt.Errorf("%s holds no cluster: make one with 'errand cluster init' (%w)", dir, errors.Unwrap(err))
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	c := &cluster{dir: dir}
	content, err := os.ReadFile(state)
	if err = cmp.Or(err, json.Unmarshal(content, c)); err != nil {
		return fmt.Errorf("%s: %w", state, err)
	}
	if err := edit(c); err != nil {
		return err
	}
	return c.save()
}

// newLogin returns a configuration file with a new password, and that password's hash.
func (c *cluster) newLogin(name string) (file, hash string) {
	password := rand.Text()
	hashed, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost) // it is random, so more work would only slow each connection
	const template = "# All that %s needs to connect: use it with --config, or as ~/.config/errand/config.toml. Keep it secret.\n" +
		"[nats]\nurl = %q\nuser = %[1]q\npassword = %[3]q\nca = '''\n%[4]s'''\n"
	return fmt.Sprintf(template, name, c.URL, password, c.CA), string(hashed)
}

// setApprover changes one list of the toolhosts' file, and keeps whatever else has been written there.
func (c *cluster) setApprover(name string, approves bool) error {
	content, err := text.ReadFile(filepath.Join(c.dir, toolhostFile), 1<<20)
	if err != nil {
		return err
	}
	var list struct{ Approvers []string }
	line := regexp.MustCompile(`(?mi)^[ \t]*approvers\s*=\s*\[[^\]]*\]`)
	if err := toml.Unmarshal([]byte(line.FindString(content)), &list); err != nil || approves && !line.MatchString(content) {
		return fmt.Errorf("%s needs a line such as approvers = [] under [policy]", filepath.Join(c.dir, toolhostFile))
	}
	var quoted []string
	for _, other := range list.Approvers {
		if other != name {
			quoted = append(quoted, strconv.Quote(other))
		}
	}
	if approves {
		quoted = append(quoted, strconv.Quote(name))
	}
	return c.write(toolhostFile, line.ReplaceAllLiteralString(content, "approvers = ["+strings.Join(quoted, ", ")+"]"))
}

func (c *cluster) save() error {
	var people strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.People)) {
		fmt.Fprintf(&people, "      {user: %q, password: %q, permissions: $person}\n", name, c.People[name].Hash)
	}
	if len(c.People) == 0 { // NATS refuses a variable that nothing uses. No password has this hash.
		people.WriteString(`      {user: "(nobody)", password: "$2a$04$` + strings.Repeat(".", 53) + `", permissions: $person}` + "\n")
	}
	accounts := regexp.MustCompile(`(?m)(^.*permissions: \$person\}\n)+`).ReplaceAllLiteralString(nats.Accounts, people.String())
	for role, hash := range c.Roles {
		accounts = strings.ReplaceAll(accounts, "$NATS_"+strings.ToUpper(role)+"_PASSWORD", strconv.Quote(hash))
	}
	state, _ := json.MarshalIndent(c, "", "  ") // it holds only strings
	return cmp.Or(
		c.write("accounts.conf", "# \"errand cluster\" rewrites this file, so changes to it are lost.\n"+accounts),
		c.write(stateFile+".new", string(state)), os.Rename(filepath.Join(c.dir, stateFile+".new"), filepath.Join(c.dir, stateFile)),
	)
}

// write writes in place, since a container that has a file mounted would not see one that replaced it.
func (c *cluster) write(name, content string) error {
	return os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600)
}
