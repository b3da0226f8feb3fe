package wire

import (
	"slices"
	"strings"
)

// Ending is what a finish reason means.
type Ending int

// The endings, from good to bad.
const (
	EndedWell Ending = iota
	EndedWithCalls
	EndedOtherwise
	EndedByLimit
	EndedByFault
	EndedByVeto
)

// EndingOf reads the finish reason of any server.
func EndingOf(finish string) Ending {
	switch finish {
	case "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete":
		return EndedWell
	case "tool_calls", "function_call", "tool_use":
		return EndedWithCalls
	}
	switch {
	case ContainsAny(finish, "length", "max_", "context"):
		return EndedByLimit
	case ContainsAny(finish, "error", "abort", "cancel", "insufficient"):
		return EndedByFault
	case ContainsAny(finish, "incomplete", "filter", "safety", "refusal", "recitation", "prohibited", "malformed", "sensitive"):
		return EndedByVeto
	}
	return EndedOtherwise
}

// ContainsAny reports whether text has one of the phrases.
func ContainsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
