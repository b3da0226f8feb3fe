package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/chat"
	"github.com/errand/errand/internal/model/messages"
	"github.com/errand/errand/internal/model/responses"
	"github.com/errand/errand/internal/model/wire"
)

// runQuirks hold for the run that learnt them: the fault may lie with its own history, images, schema or effort.
const runQuirks = wire.NoEcho | wire.NoImages | wire.NoSchema | wire.NoEffort

func codecFor(q wire.Quirks) wire.Codec {
	switch {
	case q.Has(wire.UseMessages):
		return messages.Codec
	case q.Has(wire.UseResponses):
		return responses.Codec
	}
	return chat.Codec
}

// served is one model on one endpoint, and what its sessions have learnt of it.
type served struct {
	endpoint *endpoint
	id       string
	learnt   atomic.Uint32
	// maxOutput is the highest output limit that the server is thought to take. Zero means that it has refused none.
	maxOutput atomic.Int64
	window    discovery
	// dropsTools is set if the server says that the model is never shown a request's tools.
	dropsTools atomic.Bool
}

func newServed(e *endpoint, id string) *served {
	m := &served{endpoint: e, id: id}
	var known wire.Quirks
	switch {
	case e.api == config.APIAnthropic:
		known = wire.UseMessages | wire.Claude
	case e.api == config.APIResponses || (e.api == "" && e.isOpenAI()):
		known = wire.UseResponses | wire.KeyedCache
	case strings.Contains(strings.ToLower(id), "claude"):
		known = wire.Claude // behind a gateway, such as OpenRouter
	case e.runsOpenAI():
		known = wire.KeyedCache
	}
	m.learnt.Store(uint32(known))
	return m
}

func (m *served) quirks() wire.Quirks { return wire.Quirks(m.learnt.Load()) }

// origin names the sender of an echo. It is a digest, since the log has many readers.
func (m *served) origin(q wire.Quirks) string {
	sum := sha256.Sum256([]byte(m.endpoint.url.String() + " " + m.id))
	return codecFor(q).API() + ":" + hex.EncodeToString(sum[:8])
}

// remedy finds a quirk that the refused request lacked and that the refusal asks for.
func (m *served) remedy(r *refusal, sent wire.Quirks) (quirk wire.Quirks, action string) {
	onResponses, onMessages := sent.Has(wire.UseResponses), sent.Has(wire.UseMessages)
	onChat := !onResponses && !onMessages
	// Chat templates raise their complaints as a 500; a server's own checks never do.
	invalid := r.status < http.StatusInternalServerError
	for _, known := range []struct {
		quirk   wire.Quirks
		applies bool
		action  string
	}{
		{wire.UseResponses, m.endpoint.api == "" && r.wantsResponses(), "switching to the Responses API"},
		{wire.NoStreamOptions, onChat && invalid && r.says("stream_options", "include_usage"), "leaving out stream_options"},
		{wire.MaxCompletionTokens, onChat && invalid && r.says("max_completion_tokens"), "sending max_completion_tokens"},
		{wire.NoReasoningSummary, onResponses && invalid && r.says("reasoning.summary", "reasoning summar"), "asking for no reasoning summary"},
		{wire.NoEncryptedReasoning, onResponses && invalid && r.says("encrypted content is not supported", "reasoning.encrypted_content"), "asking for no encrypted reasoning"},
		{wire.AlternateRoles, r.says("after role 'tool'", "roles must alternate", "successive user"), "alternating the roles"},
		{wire.BlankReasoning, onChat && invalid && r.says("reasoning_content") && r.says("missing", "passed back"), "filling in reasoning_content"},
		{wire.UnsignedCalls, onChat && invalid && r.says("missing a thought_signature"), "marking calls as unsigned"},
		{wire.NoEcho, invalid && r.rejectsEcho(), "leaving out earlier reasoning"},
		{wire.NineCharacterIDs, r.says("call id") && r.says("length of 9", "length 9"), "renaming the calls"},
		{wire.NoLongCache, invalid && r.says("cache_control") && r.says("ttl"), "asking for a five-minute cache"},
		{wire.NoCaching, invalid && sent.Has(wire.Claude|wire.KeyedCache) && r.says("cache_control", "prompt_cache_key"), "asking for no caching"},
		{wire.NoImages, r.status <= http.StatusInternalServerError && r.rejectsImages(), "leaving out the images"},
		{wire.NoSchema, r.status <= http.StatusInternalServerError && r.says("schema", "response_format", "output_config.format", "text.format", "json mode", "structured output", "response mime type"), "leaving the schema to errand's own check"},
		{wire.NoEffort, onMessages && invalid && r.says("effort", "adaptive", "thinking.type") && r.says("support", "not permitted"), "leaving out the reasoning effort"},
		{wire.ShortReplies, onMessages && invalid && r.says("max_tokens"), "asking for shorter replies"},
	} {
		if known.applies && !sent.Has(known.quirk) {
			return known.quirk, known.action
		}
	}
	return 0, ""
}

// outputCeiling returns a lower output limit to try, if this refuses the one that was sent as too high. Otherwise it is zero.
func (r *refusal) outputCeiling(sent int) int {
	const least = 256 // a lesser number in the message is something else
	if r.status >= http.StatusInternalServerError || sent <= least ||
		!r.says("max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens") ||
		!r.says("too large", "at most", "less than", "exceed", "range", "greater than", "maximum") {
		return 0
	}
	ceiling := 0
	for _, digits := range regexp.MustCompile(`\d+`).FindAllString(r.words, -1) {
		if number, _ := strconv.Atoi(digits); number >= least && number < sent {
			ceiling = max(ceiling, number)
		}
	}
	return cmp.Or(ceiling, sent/2)
}

func (r *refusal) wantsResponses() bool {
	return r.says("v1/responses", "responses api", "chatcompletion operation does not work")
}

func (r *refusal) rejectsImages() bool {
	return r.says("must be a string", "not a multimodal", "not a multi-modal") ||
		(r.says("image", "multimodal", "vision") && r.says("support", "unknown variant", "not allowed", "at most 0"))
}

func (r *refusal) rejectsEcho() bool {
	return r.says("invalid_encrypted_content", "items are not persisted", "required 'reasoning' item", "invalid `signature`", "corrupted thought signature",
		"bound to a different conversation") ||
		(r.says("reasoning_content", "reasoning_details", "'reasoning'", `"reasoning"`, "extra_content") && r.says("unsupported", "not permitted", "unknown", "unrecognized"))
}

// refusedTool returns the MCP tool that a refusal blames, by its name or its position, or nothing.
func (r *refusal) refusedTool(offered []loop.Tool) string {
	if r.status != http.StatusBadRequest && r.status != http.StatusUnprocessableEntity {
		return ""
	}
	blamed := ""
	position := regexp.MustCompile(`(?:tools|function_declarations)[.\[](\d+)`).FindAllStringSubmatch(r.words, -1)
	for at, each := range offered {
		named := r.says(strings.ToLower(each.Name)) && len(each.Name) > len(blamed) || len(position) > 0 && position[len(position)-1][1] == strconv.Itoa(at)
		if named && strings.HasPrefix(each.Name, tool.ServerPrefix) {
			blamed = each.Name
		}
	}
	return blamed
}
