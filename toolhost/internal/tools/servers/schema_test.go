package servers

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"
)

func randomSchema(random *rand.Rand, depth int) any {
	part := func() any { return randomSchema(random, depth-1) }
	if depth == 0 {
		return []any{true, false, object{}, object{"type": "string"}, object{"type": "array"}, object{"type": "number", "exclusiveMinimum": true}}[random.IntN(6)]
	}
	name := []string{"plain", "$filter", "a b", "é", "x.y"}[random.IntN(5)]
	return []any{
		object{"properties": object{name: part(), "other": part()}, "required": []any{name, "absent"}},
		object{"oneOf": []any{part(), part()}},
		object{"properties": object{name: object{"type": "array", "items": []any{part(), part()}}}},
	}[random.IntN(3)]
}

func TestAnySchemaIsOfferedInAFormThatProvidersTake(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	refused, key := regexp.MustCompile(`[\[,:](true|false)|"items":\[|\{"type":"array"\}|"absent"\].?$`), regexp.MustCompile(`^[\w.-]{1,64}$`)
	for range 500 {
		schema, renamed, err := portable(randomSchema(random, 1+random.IntN(3)))
		if root := gjson.Parse(schema); err != nil || refused.MatchString(schema) || root.Get("type").Str != "object" || root.Get("oneOf").Exists() {
			t.Fatalf("%s: %v", schema, err)
		}
		for name := range gjson.Get(schema, "properties").Map() {
			if own := withOwnNames(`{"`+name+`":1}`, renamed); !key.MatchString(name) || renamed[name] != "" && gjson.Parse(own).Map()[renamed[name]].Int() != 1 {
				t.Fatalf("%s reaches the server as %s", name, own)
			}
		}
	}
}
