package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/picture"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

// readAttachments leaves piped input alone unless it is asked for: scripts call errand inside loops that read it.
func (a *app) readAttachments(names []string, promptIsInput bool) (attachments []*pb.Attachment, err error) {
	switch asked := slices.Contains(names, "-"); {
	case asked && promptIsInput:
		return nil, usagef("standard input can be the prompt or an attachment, not both")
	case !asked && !promptIsInput && inputIsPiped():
		a.print.Note("Standard input is not read. To add it to the prompt, pass --attach -")
	}
	for _, name := range names {
		attachment, err := readAttachment(name)
		if err != nil {
			return nil, usagef("--attach %s: %w", name, err)
		}
		if strings.ContainsRune(attachment.GetText(), utf8.RuneError) {
			a.print.Note(attachment.GetName() + " is not all UTF-8, so some characters could not be read.")
		}
		attachments = append(attachments, attachment)
	}
	return attachments, nil
}

func inputIsPiped() bool {
	info, err := os.Stdin.Stat()
	return err == nil && (info.Mode()&fs.ModeNamedPipe != 0 || info.Mode().IsRegular() && info.Size() > 0)
}

func readAttachment(name string) (_ *pb.Attachment, err error) {
	file := os.Stdin
	if name == "-" {
		name = "standard input"
	} else if file, err = os.Open(config.ExpandHome(name)); err != nil {
		return nil, errors.Unwrap(err)
	} else {
		defer file.Close()
	}
	name = strings.ToValidUTF8(name, "\uFFFD")
	raw, err := io.ReadAll(io.LimitReader(file, picture.MaxFileBytes+1))
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	} else if picture.Is(raw) {
		return &pb.Attachment{Name: name, ImageFile: raw}, nil
	}
	content, err := text.Read(bytes.NewReader(raw), client.MaxPromptBytes)
	switch {
	case err != nil:
		return nil, err
	case strings.ContainsRune(content, 0) || 10*strings.Count(content, "\uFFFD") > max(len(content), 100):
		return nil, errors.New("it is binary, and only text and PNG, JPEG, GIF and WebP images can be attached")
	case strings.TrimSpace(content) == "":
		return nil, errors.New("it is empty")
	}
	return &pb.Attachment{Name: name, Text: content}, nil
}

// maskAttachments masks the values of a folder's settings files, which a log or a dump may repeat. A client masks only known formats.
func (a *app) maskAttachments(ctx context.Context, dir string, attachments ...*pb.Attachment) (err error) {
	if len(attachments) == 0 {
		return nil
	}
	if a.config.Source == nil {
		if a.config, err = a.loadConfig(); err != nil {
			return err
		}
	}
	masker, err := toolhost.Secrets(ctx, *a.toolhostOf(workspaceRef{dir: dir}))
	for _, attachment := range attachments {
		attachment.Text = masker.Mask(attachment.GetText())
	}
	return usage(err)
}
