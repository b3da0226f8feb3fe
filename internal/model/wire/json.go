package wire

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/loop"
)

// JSON builds JSON from literal syntax and quoted strings.
type JSON []byte

// Raw adds syntax as it is.
func (j JSON) Raw(syntax string) JSON { return append(j, syntax...) }

// Str adds a quoted string.
func (j JSON) Str(value string) JSON { return gjson.AppendJSONString(j, value) }

// Base64 adds bytes as a quoted string, after a prefix that needs no escapes.
func (j JSON) Base64(prefix string, content []byte) JSON {
	return JSON(base64.StdEncoding.AppendEncode(j.Raw(`"`).Raw(prefix), content)).Raw(`"`)
}

// DataURL adds an image as a quoted URL.
func (j JSON) DataURL(image Image) JSON {
	return j.Base64("data:"+image.MediaType+";base64,", image.Content)
}

// Int adds a number.
func (j JSON) Int(value int) JSON { return strconv.AppendInt(j, int64(value), 10) }

// Separated adds a comma before every element of a list but the first.
func (j JSON) Separated(i int) JSON {
	if i > 0 {
		return j.Raw(",")
	}
	return j
}

// Tools adds a request's "tools", if it has any: each between an opening and a closing, with its schema in the named field.
func (j JSON) Tools(tools []loop.Tool, opening, schemaField, closing string) JSON {
	if len(tools) == 0 {
		return j
	}
	j = j.Raw(`,"tools":[`)
	for i, tool := range tools {
		j = j.Separated(i).Raw(opening).Raw(`"name":`).Str(tool.Name).Raw(`,"description":`).Str(tool.Description)
		j = j.Raw(`,`).Str(schemaField).Raw(`:`).Raw(cmp.Or(tool.Schema, `{"type":"object"}`)).Raw(closing)
	}
	return j.Raw(`]`)
}

// Valid reports whether text is JSON of at most MaxDepth levels. Use it in place of
// gjson.Valid, which recurses until the stack overflows, and no recover catches that.
func Valid(text string) bool { return !TooDeep(text) && gjson.Valid(text) }

// TooDeep reports whether text, which need not be valid JSON, nests more than MaxDepth levels.
func TooDeep(text string) bool {
	if len(text) <= MaxDepth || strings.Count(text, "[")+strings.Count(text, "{") <= MaxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= MaxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxDepth
}

// IsError reports whether the JSON of an "error" field holds one.
func IsError(raw string) bool {
	return raw != "" && raw != "null" && raw != "false" && raw != `""` && raw != "{}"
}

// ArgumentsText accepts arguments as JSON inside a string, or as JSON itself.
func ArgumentsText(arguments gjson.Result) string {
	if arguments.Type == gjson.String || arguments.Type == gjson.Null {
		return arguments.Str
	}
	return arguments.Raw
}

// PartsText is the text of a string, or of a list of parts.
func PartsText(parts gjson.Result) string {
	if !parts.IsArray() {
		return parts.Str
	}
	var text strings.Builder
	for _, part := range parts.Array() {
		text.WriteString(part.Get("text").Str)
	}
	return text.String()
}

// Paragraphs joins the texts that are not blank.
func Paragraphs(texts []string) string {
	var joined strings.Builder
	for _, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		if joined.Len() > 0 {
			joined.WriteString("\n\n")
		}
		joined.WriteString(text)
	}
	return joined.String()
}
