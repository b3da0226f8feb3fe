package servers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const maxSchemaBytes = 32 << 10

// portable returns a tool's schema in the form that providers take: one that is refused would fail every request.
// The server still checks the arguments against its own.
func portable(given any) (string, error) {
	var schema jsonschema.Schema
	encoded, err := json.Marshal(given)
	if err == nil && given != nil {
		err = json.Unmarshal(encoded, &schema)
	}
	switch {
	case err != nil:
		return "", errors.New("its schema is not valid JSON Schema")
	case len(encoded) > maxSchemaBytes:
		return "", fmt.Errorf("its schema is larger than %d KiB", maxSchemaBytes>>10)
	case schema.Type != "" && schema.Type != "object":
		return "", errors.New("its arguments are not an object")
	}
	properties := map[string]*jsonschema.Schema{}
	for _, part := range slices.Concat(schema.OneOf, schema.AnyOf, schema.AllOf, []*jsonschema.Schema{&schema}) {
		if part != nil {
			maps.Copy(properties, part.Properties)
		}
	}
	schema.Type, schema.Types, schema.Schema, schema.Properties = "object", nil, "", properties
	schema.OneOf, schema.AnyOf, schema.AllOf, schema.Not, schema.Enum = nil, nil, nil, nil, nil
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return properties[name] == nil })
	giveItems(&schema)
	encoded, err = json.Marshal(&schema)
	return string(encoded), err
}

// giveItems is for OpenAI, which refuses an array that does not say what it holds.
func giveItems(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if (schema.Type == "array" || slices.Contains(schema.Types, "array")) && schema.Items == nil && schema.ItemsArray == nil {
		schema.Items = &jsonschema.Schema{Description: "any value"}
	}
	parts := slices.Concat(schema.AnyOf, schema.OneOf, schema.AllOf, []*jsonschema.Schema{schema.Items})
	for _, named := range []map[string]*jsonschema.Schema{schema.Properties, schema.Defs, schema.Definitions} {
		parts = slices.AppendSeq(parts, maps.Values(named))
	}
	for _, part := range parts {
		giveItems(part)
	}
}

// resultOf keeps both forms of a result, unless they say the same.
func resultOf(result *mcp.CallToolResult) *pb.ToolResult {
	var parts []string
	for _, content := range result.Content {
		parts = append(parts, describe(content))
	}
	if structured, err := json.Marshal(result.StructuredContent); err == nil && result.StructuredContent != nil && !repeats(string(structured), parts) {
		parts = append(parts, string(structured))
	}
	output := strings.ToValidUTF8(strings.Join(parts, "\n"), "\uFFFD")
	if len(output) > tool.MaxBytes {
		output = text.Clip(output, tool.MaxBytes-100) + fmt.Sprintf("\n[Cut: the result has %d bytes. Ask for less.]", len(output))
	}
	if result.IsError {
		return tool.Failure(errors.New(output))
	}
	return &pb.ToolResult{Output: cmp.Or(output, "[The tool returned nothing.]")}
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
