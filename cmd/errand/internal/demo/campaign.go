package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	campaignPrompt = "(Demo, with a scripted model.) Move from the old metrics host to metrics.example.com."
	oldHost        = "statsd.example.net"
	newHost        = "metrics.example.com"
	firewall       = "firewall.conf"
)

// services are the sample repositories, each with what it has beyond the usual.
var services = []struct{ name, file, content string }{
	{name: "accounts"}, {name: "billing"},
	{"checkout", "deploy.sh", "#!/bin/sh\nset -e\ncurl -fs http://" + oldHost + "/health\n./release\n"},
	{name: "catalog"},
	{"gateway", firewall, "allow = *.example.net\n"},
	{"inventory", "service.conf", "name = inventory\nmetrics = metrics.example.com\n"},
	{name: "mailer"},
	{"payments", "signed.conf", "# Signed by the payment provider. Do not edit.\nmetrics = " + oldHost + "\n"},
	{name: "profiles"},
	{"search", "indexer.py", "import socket\n\nMETRICS = (\"" + oldHost + "\", 8125)\n"},
	{name: "shipping"}, {name: "support"},
}

// Campaign makes the sample repositories in the stage's folder, and returns the campaign on them.
func (s *Stage) Campaign(ctx context.Context, task *pb.Task) (*pb.CampaignRequest, error) {
	task.Agent, task.Prompt, task.Checkout = "build", campaignPrompt, &pb.Checkout{
		Title: "Move to metrics.example.com", Script: "sed -i 's/" + oldHost + "/metrics.example.com/' service.conf", Check: "! grep -rn " + oldHost + " *",
	}
	request := &pb.CampaignRequest{Name: "demo", Task: task, Concurrency: 4}
	for _, service := range services {
		dir := filepath.Join(s.Dir, "shop", service.name)
		files := map[string]string{"service.conf": fmt.Sprintf("name = %s\nmetrics = %s\n", service.name, oldHost)}
		if service.file != "" {
			files[service.file] = service.content
		}
		if err := commit(ctx, dir, files); err != nil {
			return nil, fmt.Errorf("make the sample repositories, which needs git: %w", err)
		}
		request.Repositories = append(request.Repositories, dir)
	}
	return request, nil
}

func commit(ctx context.Context, dir string, files map[string]string) error {
	err := os.MkdirAll(dir, 0o755)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	for _, line := range []string{"init -q -b main", "add -A", "-c user.name=demo -c user.email=demo@example.com commit -qm Start"} {
		git := exec.CommandContext(ctx, "git", strings.Fields(line)...)
		git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		if err == nil {
			err = git.Run()
		}
	}
	return err
}

// openFirewall plays the agent where CI has failed.
var openFirewall = scripted.Steps(
	think("CI says that the firewall blocks the new host.", read(firewall)),
	edit(firewall, "*.example.net", "*.example.net, "+newHost),
	scripted.Say("The firewall now allows the new host."),
)

// mend plays the agent in a repository where the script was not enough.
func mend(ctx context.Context, request *scripted.Request) scripted.Reply {
	for _, service := range services {
		if !strings.Contains(request.Prompt(), "shop/"+service.name) {
			continue
		}
		steps := []scripted.Reply{think("The check names a file that the script does not touch.", read(service.file))}
		if service.name == "payments" {
			steps = append(steps, scripted.Call(tool.GiveUp, scripted.Args{"reason": "signed.conf names the old host, and only the payment provider can sign a new one."}))
		} else {
			steps = append(steps, edit(service.file, oldHost, "metrics.example.com"), scripted.Say(service.file+" named the old host too. It now has the new one."))
		}
		return scripted.Steps(steps...)(ctx, request)
	}
	return scripted.Say("I know only the demo's repositories.")
}
