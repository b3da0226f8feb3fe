package definitions

import (
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/text"
)

// The keys that an agent file may set.
const (
	keyName        = "name"
	keyDescription = "description"
	keyModel       = "model"
	keyMaxSteps    = "max_steps"
	keyExpects     = "expects"
	keyPool        = "pool"
	keyDisable     = "disable"
	keyManual      = "disable_model_invocation"

	keyTools          = "tools"
	keyDisallowed     = "disallowed_tools"
	keyPermission     = "permission"
	keyPermissionMode = "permission_mode"
	keySandboxMode    = "sandbox_mode"
	keyReadOnly       = "readonly"
)

var (
	ownKeys         = []string{keyName, keyDescription, keyTools, keyModel, keyMaxSteps, keyExpects, keyPool}
	restrictingKeys = []string{keyTools, keyDisallowed, keyPermission, keyPermissionMode, keySandboxMode, keyReadOnly}
)

// canonicalKey returns our name for a key as any tool writes it, or "".
func canonicalKey(written string) string {
	switch folded := fold(written); folded {
	case keyName, keyDescription, keyModel, keyExpects, keyPool, keyReadOnly:
		return folded
	case "maxsteps", "steps", "maxturns", "maxiterationperrun":
		return keyMaxSteps
	case "disable", "disabled":
		return keyDisable
	case "disablemodelinvocation":
		return keyManual
	case "tools", "allowedtools":
		return keyTools
	case "disallowedtools", "deniedtools", "excludetools", "excludedtools":
		return keyDisallowed
	case "permission", "permissions":
		return keyPermission
	case "permissionmode":
		return keyPermissionMode
	case "sandboxmode":
		return keySandboxMode
	default:
		return ""
	}
}

// meantKey is canonicalKey, but sees through a slip in a key that restricts
// tools, because to ignore that key would grant them all.
func meantKey(written string) string {
	if key := canonicalKey(written); key != "" {
		return key
	}
	restricting := []string{"tools", "allowedtools", "disallowedtools", "permission", "permissionmode", "sandboxmode", "readonly"}
	return canonicalKey(text.Nearest(fold(written), restricting))
}

func restricts(key string) bool { return slices.Contains(restrictingKeys, key) }

// fold makes max_steps, maxSteps and Max-Steps the same.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, word)
}
