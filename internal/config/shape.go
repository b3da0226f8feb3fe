package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/errand/errand/internal/text"
)

// checkTable reports the keys that a struct lacks and the values that do not fit it.
func (d *document) checkTable(at key, table map[string]any, want reflect.Type) {
	known := keysOf(want)
	seen := map[string]bool{}
	for _, name := range sortedKeys(table) {
		folded := strings.ToLower(name) // as the decoder does
		switch field, ok := known[folded]; {
		case !ok:
			d.report(at.child(name), "%s", explainUnknown(folded, want))
		case seen[folded]:
			d.report(at.child(name), "is set twice, in different letter case")
		default:
			d.checkValue(at.child(name), table[name], field)
		}
		seen[folded] = true
	}
}

func (d *document) checkValue(at key, value any, want reflect.Type) {
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if !fits(value, want) {
		d.report(at, "must be %s", describe(at, want))
		return
	}
	switch value := value.(type) {
	case string:
		if strings.ContainsRune(value, utf8.RuneError) {
			d.report(at, "holds bytes that are not UTF-8; save the file as UTF-8")
		}
	case []any:
		for _, item := range value {
			d.checkValue(at, item, want.Elem())
		}
	case map[string]any:
		if want.Kind() == reflect.Struct {
			d.checkTable(at, value, want)
			return
		}
		for _, name := range sortedKeys(value) {
			d.checkValue(at.child(name), value[name], want.Elem())
		}
	}
}

func fits(value any, want reflect.Type) bool {
	kind := want.Kind()
	if want == reflect.TypeFor[Duration]() {
		text, _ := value.(string)
		_, err := time.ParseDuration(text)
		return err == nil
	}
	switch value := value.(type) {
	case string:
		return kind == reflect.String
	case bool:
		return kind == reflect.Bool
	case int64:
		return kind == reflect.Int || kind == reflect.Float64
	case float64:
		return kind == reflect.Float64
	case []any:
		return kind == reflect.Slice && !slices.ContainsFunc(value, func(item any) bool { return !fits(item, want.Elem()) })
	case map[string]any:
		return kind == reflect.Map || kind == reflect.Struct
	default:
		return false
	}
}

func describe(at key, want reflect.Type) string {
	name := strings.ToLower(at[len(at)-1])
	switch kind := want.Kind(); {
	case want == reflect.TypeFor[Duration]():
		return `a duration in quotes, such as "30s" or "10m"`
	case kind == reflect.Slice && name == "command":
		return `a list of arguments, such as ["go", "test", "./..."]; for a shell line, write ["sh", "-c", "the line"]`
	case kind == reflect.Slice:
		return `a list of strings, such as ` + name + ` = ["one", "two"]`
	case kind == reflect.String:
		return "a string in quotes"
	case kind == reflect.Bool:
		return "true or false, without quotes"
	case kind == reflect.Int:
		return "a whole number, without quotes"
	case kind == reflect.Float64:
		return "a number, without quotes"
	case kind == reflect.Map && want.Elem().Kind() == reflect.Struct:
		return "tables with names, each starting with [" + at.String() + ".NAME]"
	default:
		return "a table, starting with [" + at.String() + "]"
	}
}

func explainUnknown(name string, table reflect.Type) string {
	known := sortedKeys(keysOf(table))
	_, topLevel := keysOf(reflect.TypeFor[File]())[name]
	switch near := text.Nearest(name, known); {
	case table == reflect.TypeFor[Policy]() && topLevel:
		return "belongs in your own configuration file: a workspace's may hold allow, deny and checks only"
	case name == "brave_api_key" || name == "api_key" && table == reflect.TypeFor[Web]():
		return "would keep a secret in this file: put it in an environment variable and name that with brave_api_key_env"
	case name == "api_key":
		return "would keep a secret in this file: put it in an environment variable and name that with api_key_env under [endpoints.NAME]"
	case table == reflect.TypeFor[Override]() && keysOf(reflect.TypeFor[Campaign]())[name] != nil:
		return "cannot differ by repository: move it above the first [table]"
	case topLevel && table != reflect.TypeFor[Campaign]() && table != reflect.TypeFor[Override]():
		return "is an unknown key here: move it above the first [table]"
	case near != "":
		return "is an unknown key: did you mean " + near + "?"
	default:
		return "is an unknown key: the keys here are " + strings.Join(known, ", ")
	}
}

func keysOf(table reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(table) {
		if name := field.Tag.Get("toml"); name != "" {
			keys[name] = field.Type
		}
	}
	return keys
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
