package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/picture"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
)

// maxImages bounds those of one result.
const maxImages = 5

// resultOf keeps both forms of a result, unless they say the same. Without a call to store them for, images are only named.
func resultOf(ctx context.Context, call *tools.Call, result *mcp.CallToolResult) *pb.ToolResult {
	var parts []string
	var images []*pb.Image
	for _, content := range result.Content {
		if image := storeImage(ctx, call, content); image != nil && len(images) < maxImages {
			images, parts = append(images, image), append(parts, "[An image.]")
		} else {
			parts = append(parts, describe(content))
		}
	}
	if structured, quoted := result.StructuredContent.(string); quoted && !repeats(structured, parts) {
		parts = append(parts, structured)
	}
	output := strings.ToValidUTF8(strings.Join(parts, "\n"), "\uFFFD")
	if len(output) > tool.MaxBytes {
		output = text.Clip(output, tool.MaxBytes-100) + fmt.Sprintf("\n[Cut: the result has %d bytes. Ask for less.]", len(output))
	}
	if result.IsError {
		return tool.Failure(errors.New(output))
	}
	return &pb.ToolResult{Output: cmp.Or(output, "[The tool returned nothing.]"), Images: images}
}

func storeImage(ctx context.Context, call *tools.Call, content mcp.Content) *pb.Image {
	sent, isImage := content.(*mcp.ImageContent)
	if !isImage || call == nil {
		return nil
	}
	file, err := picture.Fit(sent.Data)
	if err != nil {
		return nil
	}
	image, err := file.Store(ctx, call.Blobs, call.Task, "image")
	if err != nil {
		return nil
	}
	return image
}

// repeats reports whether JSON is one of the texts again: in other spacing, or wrapped in an object of one key.
func repeats(structured string, texts []string) bool {
	whole := gjson.Parse(structured)
	forms := []gjson.Result{whole}
	if fields := whole.Map(); len(fields) == 1 {
		forms = slices.AppendSeq(forms, maps.Values(fields))
	}
	return slices.ContainsFunc(forms, func(form gjson.Result) bool {
		return slices.ContainsFunc(texts, func(said string) bool {
			return said == form.String() || gjson.Valid(said) && reflect.DeepEqual(gjson.Parse(said).Value(), form.Value())
		})
	})
}

func describe(content mcp.Content) string {
	switch content := content.(type) {
	case *mcp.TextContent:
		return content.Text
	case *mcp.ImageContent:
		return fmt.Sprintf("[An image, not shown: %s, %d bytes.]", content.MIMEType, len(content.Data))
	case *mcp.ResourceLink:
		return fmt.Sprintf("[A link: %s %s] %s", content.Name, content.URI, content.Description)
	case *mcp.EmbeddedResource:
		if resource := content.Resource; resource != nil && resource.Blob == nil {
			return "[" + resource.URI + "]\n" + resource.Text
		}
	}
	return "[Content that is not text, not shown.]"
}
