package wire

import (
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/ids"
)

// CacheMark is the field that asks Claude to cache a request up to the end of a block. Empty means no mark.
type CacheMark string

const (
	fiveMinutes CacheMark = `,"cache_control":{"type":"ephemeral"}`
	oneHour     CacheMark = `,"cache_control":{"type":"ephemeral","ttl":"1h"}`
)

// MarkFor returns the mark that a request uses. One without tools gets none: it has no next step, and writing to the cache costs extra.
func MarkFor(s Settings, request loop.Request) CacheMark {
	switch {
	case !s.Quirks.Has(Claude) || s.Quirks.Has(NoCaching) || len(request.Tools) == 0:
		return ""
	case s.LongCache:
		return oneHour
	}
	return fiveMinutes
}

// EndBlock closes a block of content.
func (j JSON) EndBlock(mark CacheMark) JSON {
	return j.Raw(string(mark)).Raw(`}`)
}

// TextBlock adds a block of content.
func (j JSON) TextBlock(text string, mark CacheMark) JSON {
	return j.Raw(`{"type":"text","text":`).Str(text).EndBlock(mark)
}

// InstructionBlocks adds the instructions as a list: what every run of the agent shares, then the rest.
// They take two of a request's four marks.
func (j JSON) InstructionBlocks(s Settings, request loop.Request) JSON {
	shared, mark := opening(request), MarkFor(s, request)
	j = j.Raw(`[`).TextBlock(shared, mark)
	if rest := request.Instructions[len(shared):]; rest != "" {
		j = j.Raw(`,`).TextBlock(rest, mark)
	}
	return j.Raw(`]`)
}

// CacheKey adds prompt_cache_key where it is wanted. Each history has its own, which its follow-ups keep:
// past about 15 requests a minute, OpenAI spreads a key over machines that lack its cache.
func (j JSON) CacheKey(s Settings, request loop.Request) JSON {
	if !s.Quirks.Has(KeyedCache) || s.Quirks.Has(NoCaching) || len(request.History) == 0 {
		return j
	}
	return j.Raw(`,"prompt_cache_key":`).Str("errand-" + ids.Digest(request.Instructions+request.History[0].GetUser()))
}

func opening(request loop.Request) string {
	if at := strings.LastIndex(request.Instructions, loop.SituationHeading); at > 0 {
		return request.Instructions[:at]
	}
	return request.Instructions
}
