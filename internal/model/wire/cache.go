package wire

import (
	"strings"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/ids"
)

// Marks reports whether a request should ask for caching by marks. One without
// tools has no next step, and writing to the cache costs extra.
func Marks(s Settings, request loop.Request) bool {
	return s.Quirks.Has(Claude) && !s.Quirks.Has(NoCaching) && len(request.Tools) > 0
}

// EndBlock closes a block of content, with a cache mark if it is to have one.
func (j JSON) EndBlock(marked bool) JSON {
	if marked {
		j = j.Raw(`,"cache_control":{"type":"ephemeral"}`)
	}
	return j.Raw(`}`)
}

// TextBlock adds a block of content.
func (j JSON) TextBlock(text string, marked bool) JSON {
	return j.Raw(`{"type":"text","text":`).Str(text).EndBlock(marked)
}

// InstructionBlocks adds the instructions as a list: what every run of the agent shares, then the rest.
// They take two of a request's four marks.
func (j JSON) InstructionBlocks(s Settings, request loop.Request) JSON {
	shared, marked := opening(request), Marks(s, request)
	j = j.Raw(`[`).TextBlock(shared, marked)
	if rest := request.Instructions[len(shared):]; rest != "" {
		j = j.Raw(`,`).TextBlock(rest, marked)
	}
	return j.Raw(`]`)
}

// CacheKey adds prompt_cache_key where it is wanted. It is the same for every run of an agent.
func (j JSON) CacheKey(s Settings, request loop.Request) JSON {
	if !s.Quirks.Has(KeyedCache) || s.Quirks.Has(NoCaching) {
		return j
	}
	return j.Raw(`,"prompt_cache_key":`).Str("errand-" + ids.Digest(opening(request)))
}

func opening(request loop.Request) string {
	if at := strings.LastIndex(request.Instructions, loop.SituationHeading); at > 0 {
		return request.Instructions[:at]
	}
	return request.Instructions
}
