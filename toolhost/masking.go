package toolhost

import (
	"context"
	"errors"
	"strings"

	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maskNote follows a result that has a mask. Without it a model takes the mask for the file's text, or for a fault to mend.
const maskNote = "\n[Each [secret:…] stands for a value that you are not shown. In the file that it came from, keep it as it is and the value is kept. Do not copy it elsewhere.]"

// maskResult is the one way out for what a tool has read.
func maskResult(masker *secret.Masker, result *pb.ToolResult, err error) (*pb.ToolResult, error) {
	if err != nil {
		if masked := masker.Mask(err.Error()); masked != err.Error() {
			err = errors.New(masked)
		}
	}
	if result == nil {
		return nil, err
	}
	result.Output = masker.Mask(result.GetOutput())
	if secret.HasMask(result.GetOutput()) && !strings.Contains(result.GetOutput(), maskNote) {
		result.Output = strings.TrimSuffix(result.GetOutput(), "\n") + maskNote
	}
	for _, guidance := range result.GetGuidance() {
		guidance.Text = masker.Mask(guidance.GetText())
	}
	return result, err
}

// maskCatalog masks what a catalog has from the workspace's and the user's files.
func maskCatalog(masker *secret.Masker, catalog *pb.Catalog) {
	catalog.Instructions = masker.Mask(catalog.GetInstructions())
	for _, agent := range catalog.GetAgents() {
		if agent.GetPath() != "" {
			agent.Prompt, agent.Description = masker.Mask(agent.GetPrompt()), masker.Mask(agent.GetDescription())
		}
	}
	for _, skill := range catalog.GetSkills() {
		skill.Description = masker.Mask(skill.GetDescription())
	}
}

// Secrets returns what masks a folder's secrets, for text that reaches a task by another way than its tools.
func Secrets(ctx context.Context, c Config) (*secret.Masker, error) {
	h, policy, err := c.inspect(ctx)
	if err != nil {
		return nil, err
	}
	defer h.files.Close()
	return policy.files.Secrets(), nil
}
