package acp

import (
	"encoding/base64"
	"net/url"
	"path/filepath"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// taskOf makes the next task of the conversation from a prompt. Each file is named where the person mentioned it.
func (s *session) taskOf(prompt []sdk.ContentBlock) (*pb.Task, error) {
	task := proto.CloneOf(s.template)
	task.Continues, task.MayAsk = s.latest, true
	mention := func(uri string) string {
		name, lines := s.nameOf(uri)
		task.Prompt += " " + name + lines + " "
		return name
	}
	for _, block := range prompt {
		switch {
		case block.Text != nil:
			task.Prompt += block.Text.Text
		case block.ResourceLink != nil:
			mention(block.ResourceLink.Uri)
		case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
			file := block.Resource.Resource.TextResourceContents
			task.Attachments = append(task.Attachments, &pb.Attachment{Name: mention(file.Uri), Text: file.Text})
		case block.Resource != nil && block.Resource.Resource.BlobResourceContents != nil: // an agent can open it, if it is of any use
			mention(block.Resource.Resource.BlobResourceContents.Uri)
		case block.Image != nil:
			image, err := base64.StdEncoding.DecodeString(block.Image.Data)
			if err != nil {
				return nil, sdk.NewInvalidParams("an image is not base64")
			}
			task.Attachments = append(task.Attachments, &pb.Attachment{Name: "image", ImageFile: image})
		}
	}
	return task, nil
}

// nameOf returns a file's path as the tools take it, and any other URI as it is.
// A selection, such as #L2:3, is kept apart, since an attachment's name decides whether its secrets are masked.
func (s *session) nameOf(uri string) (name, lines string) {
	address, err := url.Parse(uri)
	if err != nil || address.Scheme != "file" {
		return uri, ""
	}
	if address.Fragment != "" {
		lines = "#" + address.Fragment
	}
	return strings.TrimPrefix(address.Path, filepath.Clean(s.dir)+"/"), lines
}
