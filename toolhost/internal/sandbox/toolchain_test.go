package sandbox_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/workspace"
)

func TestAProjectsProgramsOnThePathDoNotShowTheProject(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("mono/bin/tool", "#!/bin/sh\necho ran; cat ~/mono/lib/data\n")
		r.put("mono/lib/data", "shared\n")
		r.put("mono/app/a.txt", "app\n")
		r.git("mono", commit)
		for _, name := range []string{"api/.env", "config/master.key", "secrets/db", "lib/.env", "bin/.env"} {
			r.put("mono/"+name, "hunter2\n")
		}
		r.env["PATH"] += ":" + r.home + "/mono/bin"
		r.shell().expect("tool; grep -rs hunter2 ~/mono", "ran\nshared\n", "!hunter2")

		w, err := workspace.Open(r.home + "/mono/app")
		must(r, err)
		defer w.Close()
		r.view.Workspace, r.env["PATH"] = w, r.env["PATH"]+":"+r.home+"/mono"
		r.shell().expect("tool; git log --format=%s; grep -rs hunter2 ~/mono", "ran\nshared\nfirst\n", "!hunter2")
	})
}

func TestInstalledToolchainsWorkFromThePathAlone(t *testing.T) {
	for program, line := range map[string]string{
		"go":      `echo 'package main; func main() { println(6*7) }' > m.go; go run m.go`,
		"node":    `node -p '6*7'`,
		"python3": `python3 -c 'import json, ssl; print(6*7)'`,
		"javac":   `echo 'class A { public static void main(String[] a) { System.out.println(6*7); } }' > A.java; javac A.java && java A`,
	} {
		t.Run(program, func(t *testing.T) {
			r := sandboxed(t)
			r.env["PATH"] = filepath.Dir(need.Program(t, program)) + ":" + r.env["PATH"]
			r.shell().expect("cd /tmp; "+line, "42\n")
		})
	}
}

func TestAVirtualEnvironmentOnThePathWorks(t *testing.T) {
	r := sandboxed(t)
	venv := exec.Command(need.Program(t, "python3"), "-m", "venv", "--without-pip", r.home+"/env")
	if output, err := venv.CombinedOutput(); err != nil {
		t.Skipf("no virtual environment: %s", output)
	}
	packages, _ := filepath.Glob(r.home + "/env/lib/*/site-packages")
	must(t, os.WriteFile(packages[0]+"/answer.py", []byte("print(6*7)"), 0o644))
	r.env["PATH"] = r.home + "/env/bin:" + r.env["PATH"]
	r.shell().expect("python -m answer", "42\n")
}

func TestASkillsClosedFilesAreHiddenAtAnyDepth(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("skills/d/scripts/run.sh", "echo ran\n")
		for _, name := range []string{".env", "scripts/.env", "deploy.key", "scripts/vault/x", "scripts/.git/config"} {
			r.put("skills/d/"+name, "hunter2\n")
		}
		r.put("skills/d/scripts/account.json", privateKey)
		must(r, os.Symlink("skills", r.home+"/linked"))
		r.view.Workspace = r.view.Denying([]string{"vault"})
		r.options.Shown = func() []string { return []string{r.home + "/linked/d"} }
		r.shell().expect("sh ~/linked/d/scripts/run.sh; grep -Rs hunter2 ~/linked ~/skills", "ran\n", "!hunter2")
	})
}
