package chat

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/model/wire"
)

// fragment is one chunk's piece of a tool call. Any field may be missing.
type fragment struct {
	index, id, name, arguments, extra string
}

func readFragment(raw gjson.Result) (f fragment) {
	raw.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "index":
			if value.Type != gjson.Null {
				f.index = value.Raw
			}
		case "id":
			f.id = value.Str
		case "function":
			f.name, f.arguments = value.Get("name").Str, wire.ArgumentsText(value.Get("arguments"))
		case "extra_content":
			if value.IsObject() {
				f.extra = value.Raw
			}
		}
		return true
	})
	return f
}

type partialCall struct {
	index, id, name, extra string
	arguments              strings.Builder
}

func (c *partialCall) size() int { return len(c.id) + len(c.name) + len(c.extra) + c.arguments.Len() }

func (c *partialCall) whole() bool {
	arguments := strings.TrimSpace(c.arguments.String())
	return strings.HasSuffix(arguments, "}") && wire.Valid(arguments)
}

// callFragments gathers fragments into calls. No one field tells calls apart on
// every server: an index may be missing or constant, and an id empty or repeated.
type callFragments []*partialCall

// add returns the number of bytes by which the calls have grown.
func (calls *callFragments) add(f fragment) (grown int) {
	call := calls.latestFor(f)
	switch {
	case call != nil && f.id != "" && f.id == call.id && f.arguments == call.arguments.String() && call.whole():
		f.arguments = "" // the finished call, sent once more
	case call == nil || f.startsAfter(call):
		call = &partialCall{index: f.index}
		*calls = append(*calls, call)
	}
	before := call.size()
	if strings.HasPrefix(f.name, call.name) {
		call.name = f.name
	} else {
		call.name += f.name
	}
	call.id, call.extra = cmp.Or(call.id, f.id), cmp.Or(f.extra, call.extra)
	call.arguments.WriteString(f.arguments)
	return call.size() - before
}

// latestFor finds the call that the fragment would continue, if it continues any.
func (calls callFragments) latestFor(f fragment) *partialCall {
	var atIndex *partialCall
	for _, call := range slices.Backward(calls) {
		if f.index != "" && f.index != call.index {
			continue
		}
		if f.id == "" || f.id == call.id {
			return call
		}
		atIndex = cmp.Or(atIndex, call)
	}
	if atIndex == nil && f.id == "" && f.name == "" && len(calls) > 0 {
		return calls[len(calls)-1]
	}
	return atIndex
}

// startsAfter reports whether the fragment begins a new call in the place of an earlier one.
func (f fragment) startsAfter(call *partialCall) bool {
	switch {
	case f.id != "" && call.id != "" && f.id != call.id:
		return f.name != "" || call.whole()
	case f.name == "" || call.name == "":
		return false
	case f.id == "" && f.index == "" && f.name != call.name:
		return true
	}
	return (f.id == "" || f.arguments != "") && call.whole()
}

// reasoningDetail is one entry of OpenRouter's reasoning_details.
type reasoningDetail struct {
	index, kind string
	// fields holds JSON, but for the one named by textField, which grows in text.
	fields    map[string]string
	textField string
	text      strings.Builder
}

// reasoningDetails merges fragments by index, or the signature would not match its text.
type reasoningDetails []*reasoningDetail

// add returns the fragments' readable text, and the number of bytes by which the details have grown.
func (details *reasoningDetails) add(fragments gjson.Result) (readable string, grown int) {
	var text strings.Builder
	for _, fragment := range fragments.Array() {
		if !fragment.IsObject() || len(*details) > wire.MaxParts {
			continue
		}
		detail := details.entry(fragment.Get("index").Raw, fragment.Get("type").Str)
		fragment.ForEach(func(key, value gjson.Result) bool {
			switch {
			case (key.Str == "text" || key.Str == "summary") && value.Type == gjson.String:
				detail.textField = key.Str
				detail.text.WriteString(value.Str)
				text.WriteString(value.Str)
			case value.Type != gjson.Null && (value.Raw != `""` || detail.fields[key.Str] == ""):
				grown += len(value.Raw) - len(detail.fields[key.Str])
				detail.fields[key.Str] = value.Raw
			}
			return true
		})
	}
	return text.String(), grown + text.Len()
}

func (details *reasoningDetails) entry(index, kind string) *reasoningDetail {
	if kind != "reasoning.encrypted" { // those come whole
		for _, detail := range slices.Backward(*details) {
			if detail.index == index && (kind == "" || detail.kind == kind) {
				return detail
			}
		}
	}
	detail := &reasoningDetail{index: index, kind: kind, fields: map[string]string{}}
	*details = append(*details, detail)
	return detail
}

func (details reasoningDetails) encode(j wire.JSON) wire.JSON {
	j = j.Raw(`[`)
	for i, detail := range details {
		if detail.textField != "" {
			detail.fields[detail.textField] = string(wire.JSON{}.Str(detail.text.String()))
		}
		j = j.Separated(i).Raw(`{`)
		for k, name := range slices.Sorted(maps.Keys(detail.fields)) {
			j = j.Separated(k).Str(name).Raw(`:`).Raw(detail.fields[name])
		}
		j = j.Raw(`}`)
	}
	return j.Raw(`]`)
}
