package change

import (
	"bytes"
	"regexp"
	"sync"

	pb "github.com/errand/errand/proto/errand/v1"
)

func lazily(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	ciPath = lazily(`(?i)(^|/)(\.(github|gitea|forgejo)/(workflows|actions)/|\.(circleci|buildkite|woodpecker|ci|gitlab)/|` +
		`(\.gitlab-ci|\.travis|\.drone|\.woodpecker|azure-pipelines|bitbucket-pipelines|\.?appveyor|cloudbuild)\.ya?ml$|Jenkinsfile$)`)
	generatedPath = lazily(`(?i)(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|go\.work\.sum|bun\.lockb|packages\.lock\.json)$|` +
		`\.(lock|lockfile|min\.js|min\.css|map|snap|pb\.go)$|_pb2\.py$|(^|/)(vendor|node_modules)/`)
	testPath = lazily(`(^|/)(tests?|__tests__|spec)/|(^|/)test_[^/]*$|[._-](test|spec)\.\w+$|(Tests?|Spec)\.\w+$`)

	generatedHeader = lazily(`(?i)generated\b.*\bdo not (edit|modify)|@generated|\bauto-?generated\b`)
	assertion       = lazily(`(?i)\b(assert\w*|expect|should|require\.\w+|t\.(error|fatal)f?)\b|\b(func|def|fn) test|\b(it|test)\(|@test\b|#\[test\]`)
	skip            = lazily(`(?i)\b(t\.skip\w*|skip(if|test)?|xfail|xit|xdescribe)\(|\.(skip|only|todo)\b|@(ignore|disabled)\b|#\[ignore`)
	comment         = lazily(`^\s*(//|#[^\[]|/\*)`)
)

// IsCI reports whether a path configures continuous integration, which often runs with secrets.
func IsCI(path string) bool { return ciPath().MatchString(path) }

// IsGenerated reports whether a proposal is for a lock file, or another that a program writes.
func IsGenerated(proposal *pb.Proposal) bool {
	return proposal.GetGenerated() || generatedPath().MatchString(proposal.GetPath())
}

// SaysGenerated reports whether a content's first lines say that a program wrote it.
func SaysGenerated(content []byte) bool {
	const headerBytes = 500
	return generatedHeader().Match(content[:min(len(content), headerBytes)])
}

// WeakensTests reports whether a diff takes assertions or cases out of a test file, or skips some.
// It goes by the words that the common frameworks use, so it is a reason to look, and no proof.
func WeakensTests(path string, diff []byte) bool {
	if !testPath().MatchString(path) {
		return false
	}
	assertions, skips := 0, 0
	for line := range bytes.Lines(diff) {
		weight := map[byte]int{'+': 1, '-': -1}[line[0]]
		if weight == 0 || bytes.HasPrefix(line, []byte("--- ")) || bytes.HasPrefix(line, []byte("+++ ")) || comment().Match(line[1:]) {
			continue
		}
		if assertion().Match(line) {
			assertions += weight
		}
		if skip().Match(line) {
			skips += weight
		}
	}
	return assertions < 0 || skips > 0
}
