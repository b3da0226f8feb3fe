package model

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sync/atomic"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/chat"
	"github.com/errand/errand/internal/model/responses"
	"github.com/errand/errand/internal/model/wire"
)

// runQuirks hold for the run that learnt them: its history may come from another account.
const runQuirks = wire.NoEcho

func codecFor(q wire.Quirks) wire.Codec {
	if q.Has(wire.UseResponses) {
		return responses.Codec
	}
	return chat.Codec
}

// served is one model on one endpoint, and what its sessions have learnt of it.
type served struct {
	endpoint *endpoint
	id       string
	learnt   atomic.Uint32
	window   discovery
}

func newServed(e *endpoint, id string) *served {
	m := &served{endpoint: e, id: id}
	if e.api == config.APIResponses || (e.api == "" && e.isOpenAI()) {
		m.learnt.Store(uint32(wire.UseResponses))
	}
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
	onChat := !sent.Has(wire.UseResponses)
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
		{wire.NoReasoningSummary, !onChat && invalid && r.says("reasoning.summary", "reasoning summar"), "asking for no reasoning summary"},
		{wire.NoEncryptedReasoning, !onChat && invalid && r.says("encrypted content is not supported", "reasoning.encrypted_content"), "asking for no encrypted reasoning"},
		{wire.AlternateRoles, r.says("after role 'tool'", "roles must alternate", "successive user"), "alternating the roles"},
		{wire.BlankReasoning, onChat && invalid && r.says("reasoning_content") && r.says("missing", "passed back"), "filling in reasoning_content"},
		{wire.UnsignedCalls, onChat && invalid && r.says("missing a thought_signature"), "marking calls as unsigned"},
		{wire.NoEcho, invalid && r.rejectsEcho(), "leaving out earlier reasoning"},
	} {
		if known.applies && !sent.Has(known.quirk) {
			return known.quirk, known.action
		}
	}
	return 0, ""
}

func (r *refusal) wantsResponses() bool { return r.says("v1/responses", "responses api") }

func (r *refusal) rejectsEcho() bool {
	return r.says("invalid_encrypted_content", "items are not persisted", "required 'reasoning' item", "invalid `signature`", "corrupted thought signature") ||
		(r.says("reasoning_content", "reasoning_details", "'reasoning'", `"reasoning"`, "extra_content") && r.says("unsupported", "not permitted", "unknown", "unrecognized"))
}
