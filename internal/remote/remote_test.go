package remote

import "testing"

func TestAGlobAllowsOnlyWhatItNames(t *testing.T) {
	globs := []string{"https://forge.test/acme/**", "git@forge.test:acme/*", "/srv/git/**"}
	for repository, want := range map[string]bool{
		"https://forge.test/acme/app.git": true, "git@forge.test:acme/app.git": true, "/srv/git/my app": true,
		"https://forge.test/other/app": false, "https://forge.test/acme/../other/app": false, "https://forge.test/acme/%2e%2e/other/app": false,
		"https://forge.test/acme/app?x=1": false, "/srv/git/../secret": false, "git@forge.test:acme/..": false, "https://forge.test/acme/a\nb": false,
	} {
		if Allowed(globs, repository) != want {
			t.Errorf("%q: want %v", repository, want)
		}
	}
	for _, repository := range []string{"ext::sh -c true", "-oProxyCommand=x:y", "ssh://-oProxyCommand=x/y", "https://token@forge.test/a/b", "ssh://git:word@forge.test/a", "acme/app", "ftp://forge.test/a"} {
		if Allowed([]string{Any}, repository) {
			t.Errorf("%q is allowed", repository)
		}
	}
}
