package schema

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	typeNames = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	// sameValue are the keywords whose schemas apply to the value itself, and inside those that do not.
	sameValue = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
	inside    = []string{
		"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames",
		"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "$defs", "definitions",
	}
	// byName are those of them that hold an object of schemas.
	byName = []string{"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}

	escapePointer = strings.NewReplacer("~", "~0", "/", "~1")
)

// graph has, for the pointer of each schema, those of the schemas that it applies to the same value.
type graph map[string][]string

// vet finds what the library lets pass: a mistyped type, which nothing fits, and
// a circle of references, on which validation would overflow the stack.
func vet(root gjson.Result) error {
	g := graph{}
	if err := g.add("#", root); err != nil {
		return err
	}
	finished := map[string]bool{}
	var visit func(string) error
	visit = func(at string) error {
		if done, entered := finished[at]; done {
			return nil
		} else if entered {
			return fmt.Errorf("%s refers to itself without going into a property or an item", at)
		}
		finished[at] = false
		for _, next := range g[at] {
			if err := visit(next); err != nil {
				return err
			}
		}
		finished[at] = true
		return nil
	}
	for _, at := range slices.Sorted(maps.Keys(g)) {
		if err := visit(at); err != nil {
			return err
		}
	}
	return nil
}

func (g graph) add(at string, node gjson.Result) (err error) {
	if !node.IsObject() {
		return nil
	}
	if strings.Count(at, "/") > maxDepth {
		return fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
	}
	node.ForEach(func(key, value gjson.Result) bool {
		err = g.addKeyword(at, key.Str, value)
		return err == nil
	})
	return err
}

const maxDepth = 100

func (g graph) addKeyword(at, keyword string, value gjson.Result) (err error) {
	switch {
	case keyword == "type":
		for _, name := range value.Array() {
			if !slices.Contains(typeNames, name.Str) {
				return fmt.Errorf("%s has the type %s, which is none of %s", at, name.Raw, strings.Join(typeNames, ", "))
			}
		}
	case keyword == "$ref" && (value.Str == "#" || strings.HasPrefix(value.Str, "#/")):
		target, _ := url.PathUnescape(value.Str) // the library reports a bad one
		g[at] = append(g[at], target)
	case keyword == "$ref", keyword == "$dynamicRef", keyword == "$id" && at != "#":
		return fmt.Errorf(`%s has %s %s: keep every part in this one file, and refer to it as "#/$defs/NAME"`, at, keyword, value.Raw)
	case slices.Contains(sameValue, keyword) || slices.Contains(inside, keyword):
		child := func(pointer string, node gjson.Result) bool {
			if slices.Contains(sameValue, keyword) {
				g[at] = append(g[at], pointer)
			}
			err = g.add(pointer, node)
			return err == nil
		}
		if value.IsArray() || slices.Contains(byName, keyword) {
			value.ForEach(func(name, node gjson.Result) bool {
				return child(at+"/"+keyword+"/"+escapePointer.Replace(name.String()), node)
			})
		} else {
			child(at+"/"+keyword, value)
		}
	}
	return err
}
