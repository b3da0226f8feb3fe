package secret

import (
	"iter"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"
)

// The token formats are gitleaks' rules. Its own detector runs each rule over the whole text, at about 1 MB/s.
// Here a rule runs only near a long word, and only if one of its keywords is there too.
const (
	// minTokenBytes is the length of the shortest word that is looked at. No format has a shorter token.
	minTokenBytes = 16
	// contextBytes is how far before a word, on its line, a rule may look for a name such as "heroku_key".
	contextBytes = 120
)

var (
	// skippedRules match ordinary code, or span lines. Private keys have a search of their own.
	skippedRules = []string{"generic-api-key", "private-key"}
	// skippedKeywords bring in retired formats that look like a method's name and a commit's hash.
	skippedKeywords = []string{"s.", "sourcegraph"}
)

// A rule that wants a quote or a blank after its token would miss one in a URL, a call or a list.
var widerEnding = strings.NewReplacer(`[\x60'"\s;]`, `[\x60'"\s;,@&<)\]}]`)

type format struct {
	ID          string
	Regex, Path string
	Keywords    []string
	Entropy     float64
	SecretGroup int
	Allowlists  []allowlist

	compiled func() *regexp.Regexp
}

// allowlist has what is no secret although it fits a format, such as a placeholder.
type allowlist struct {
	Regexes, Stopwords []string
	RegexTarget        string

	compiled func() *regexp.Regexp
}

type formatSet struct {
	Rules     []*format
	Allowlist allowlist

	keywords *literalIndex
	// owners has the rule of each keyword.
	owners []*format
}

var formats = sync.OnceValue(func() *formatSet {
	set := new(formatSet)
	if err := toml.Unmarshal([]byte(gitleaks.DefaultConfig), set); err != nil {
		panic(err) // compiled in, and under test
	}
	set.Allowlist.prepare()
	set.Rules = slices.DeleteFunc(set.Rules, func(rule *format) bool { return rule.Path != "" || slices.Contains(skippedRules, rule.ID) })
	var keywords []string
	for _, rule := range set.Rules {
		rule.compiled = compileOnce(widerEnding.Replace(rule.Regex))
		for i := range rule.Allowlists {
			rule.Allowlists[i].prepare()
		}
		for _, keyword := range rule.Keywords {
			if !slices.Contains(skippedKeywords, keyword) {
				keywords, set.owners = append(keywords, keyword), append(set.owners, rule)
			}
		}
	}
	set.keywords = newLiteralIndex(keywords)
	return set
})

func compileOnce(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

func (a *allowlist) prepare() {
	a.compiled = compileOnce("(?:" + strings.Join(a.Regexes, ")|(?:") + ")")
}

func (a *allowlist) allows(token, matched string) bool {
	target := token
	if a.RegexTarget != "" {
		target = matched
	}
	lower := strings.ToLower(token)
	return slices.ContainsFunc(a.Stopwords, func(word string) bool { return strings.Contains(lower, word) }) ||
		len(a.Regexes) > 0 && a.compiled().MatchString(target)
}

// findTokens returns the tokens and the private keys in a text, in no order.
func findTokens(text string) []match {
	found := findPrivateKeys(text)
	for start, end := range longWords(text) {
		if looksRandom(text[start:end]) {
			found = formats().findNear(found, text, start, end)
		}
	}
	return found
}

// findNear adds the tokens in or just before one word.
func (s *formatSet) findNear(found []match, text string, start, end int) []match {
	from := max(0, start-contextBytes)
	from += strings.LastIndexByte(text[from:start], '\n') + 1
	near := text[from:min(len(text), end+2)] // with a closing quote, or an escaped line end
	var tried []*format
	s.keywords.each(near, func(at, number int) {
		rule := s.owners[number]
		if slices.Contains(tried, rule) || amidBase64(near, at, s.keywords.literals[number]) {
			return
		}
		tried = append(tried, rule)
		for _, groups := range rule.compiled().FindAllStringSubmatchIndex(near, -1) {
			first, last := rule.tokenOf(groups)
			if token := near[first:last]; from+last > start && s.isSecret(rule, token, near[groups[0]:groups[1]]) {
				found = append(found, match{from + first, from + last, rule.ID})
			}
		}
	})
	return found
}

// amidBase64 reports whether a short keyword lies within encoded data, where any few letters occur by chance.
func amidBase64(text string, at int, keyword string) bool {
	const shortKeyword, lead = 4, 8
	if len(keyword) > shortKeyword || at < lead {
		return false
	}
	return !strings.ContainsFunc(text[at-lead:at+len(keyword)], func(r rune) bool {
		return r != '+' && r != '/' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// tokenOf returns the part of a match that is the token: the longest group, unless the rule names one.
func (f *format) tokenOf(groups []int) (start, end int) {
	if f.SecretGroup > 0 {
		return groups[2*f.SecretGroup], groups[2*f.SecretGroup+1]
	}
	for group := range slices.Chunk(groups[2:], 2) {
		if group[1]-group[0] > end-start {
			start, end = group[0], group[1]
		}
	}
	// Some rules group only a prefix, or a part that may repeat.
	if end-start < minTokenBytes && !strings.HasPrefix(f.ID, "curl-") {
		return groups[0], groups[1]
	}
	return start, end
}

func (s *formatSet) isSecret(rule *format, token, matched string) bool {
	if entropy(token) <= rule.Entropy || strings.Contains(token, "$") || s.Allowlist.allows(token, matched) {
		return false
	}
	return !slices.ContainsFunc(rule.Allowlists, func(list allowlist) bool { return list.allows(token, matched) })
}

// entropy is Shannon's, in bits a byte.
func entropy(token string) (bits float64) {
	var counts [256]int
	for i := range len(token) {
		counts[token[i]]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(token))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}

var inToken = func() (table [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/=.~:|%") {
		table[b] = true
	}
	return table
}()

// longWords yields the bounds of each run of token characters that is long enough. It reads
// backwards from where the shortest would end, and so skips most bytes of ordinary text.
func longWords(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start := 0; start+minTokenBytes <= len(text); {
			gap := start + minTokenBytes - 1
			for gap >= start && inToken[text[gap]] {
				gap--
			}
			if gap >= start {
				start = gap + 1
				continue
			}
			end := start + minTokenBytes
			for end < len(text) && inToken[text[end]] {
				end++
			}
			if !yield(start, end) {
				return
			}
			start = end + 1
		}
	}
}

// looksRandom tells a token from most names and paths. It has a digit, or else two capitals in a row, or else a long run of small letters.
func looksRandom(word string) bool {
	const longestPlainWord = 19
	capitals, small := 0, 0
	for i := range len(word) {
		switch b := word[i]; {
		case b >= '0' && b <= '9':
			return true
		case b >= 'A' && b <= 'Z':
			capitals, small = capitals+1, 0
		case b >= 'a' && b <= 'z':
			capitals, small = 0, small+1
		default:
			capitals, small = 0, 0
		}
		if capitals > 1 || small > longestPlainWord {
			return true
		}
	}
	return false
}
