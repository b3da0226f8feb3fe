// Package tool says what a tool is: one value with a name, a description, a schema, an
// effect and a handler. The toolhost's tools and the lead's own are both made with it.
package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Tool is a tool whose handler is given a Call: whatever its host knows of the caller.
type Tool[Call any] struct {
	Spec *pb.ToolSpec
	// Handle carries out a call, given its arguments as a JSON object.
	Handle func(ctx context.Context, call Call, arguments string) (*pb.ToolResult, error)
}

// New completes a spec with the schema of Args, a struct whose jsonschema tags describe its
// fields. A field without a description is accepted, since models write it by habit, but not advertised.
func New[Call, Args any](spec *pb.ToolSpec, handle func(context.Context, Call, Args) (*pb.ToolResult, error)) Tool[Call] {
	schema, err := jsonschema.For[Args](nil)
	if err != nil {
		panic(fmt.Sprintf("the arguments of tool %s: %v", spec.GetName(), err)) // a mistake in the program, found at its start
	}
	simplify(schema)
	spec.Schema = advertise(schema)
	return Tool[Call]{spec, func(ctx context.Context, call Call, arguments string) (*pb.ToolResult, error) {
		var args Args
		ignored, err := decode(arguments, schema, &args)
		if err != nil {
			return Failure(err), nil
		}
		result, err := handle(ctx, call, args)
		if len(ignored) == 0 {
			return result, err
		}
		note := fmt.Sprintf("[Ignored, since %s takes no such argument: %.200s.]", spec.GetName(), strings.Join(ignored, ", "))
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, note)
		}
		result.Output = strings.TrimSuffix(result.GetOutput(), "\n") + "\n" + note
		return result, nil
	}}
}

// simplify removes what Gemini refuses: additionalProperties, and lists of types such as ["null", "string"].
func simplify(schema *jsonschema.Schema) {
	schema.AdditionalProperties = nil
	if n := len(schema.Types); n > 0 {
		schema.Type, schema.Types = schema.Types[n-1], nil
	}
	if schema.Items != nil {
		simplify(schema.Items)
	}
	for _, property := range schema.Properties {
		simplify(property)
	}
}

func advertise(schema *jsonschema.Schema) string {
	shown := *schema
	shown.Properties = map[string]*jsonschema.Schema{} // some servers insist on the key
	shown.PropertyOrder = nil
	for _, name := range schema.PropertyOrder {
		if property := schema.Properties[name]; property.Description != "" || slices.Contains(schema.Required, name) {
			shown.Properties[name], shown.PropertyOrder = property, append(shown.PropertyOrder, name)
		}
	}
	encoded, _ := json.Marshal(&shown) // an inferred schema always encodes
	return string(encoded)
}

// Specs returns what models are told of tools.
func Specs[Call any](tools []Tool[Call]) []*pb.ToolSpec {
	specs := make([]*pb.ToolSpec, len(tools))
	for i, tool := range tools {
		specs[i] = tool.Spec
	}
	return specs
}
