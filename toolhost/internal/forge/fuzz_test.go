package forge

import (
	"context"
	"strings"
	"testing"
	"unicode/utf8"

	pb "github.com/errand/errand/proto/errand/v1"
)

// oneLog is a forge whose only failed job has printed that.
type oneLog struct {
	api
	printed string
}

func (oneLog) get(context.Context, int64) (Pull, error) {
	return Pull{PullRequest: new(pb.PullRequest)}, nil
}

func (oneLog) checks(context.Context, Pull) ([]check, error) { return nil, nil }

func (l oneLog) logs(context.Context, Pull) (map[string]string, error) {
	return map[string]string{"test": strings.ToValidUTF8(l.printed, "\uFFFD")}, nil // as download has it
}

func FuzzATrimmedLogIsShortAndHasNoToken(f *testing.F) {
	const token = "made-up-token"
	f.Add("2026-01-02T03:04:05.678Z \x1b[31mFAIL\x1b[0m é\n", "\n2026-01-02T03:04:06.000Z Post job cleanup.\nnoise", uint16(0))
	f.Add("made-up\x1b[1m-token ", "ü", uint16(maxLogBytes/2))
	f.Fuzz(func(t *testing.T, before, after string, repeats uint16) {
		printed := before + token + strings.Repeat(after, int(repeats)%(1+30*maxLogBytes/(1+len(after))))
		told, err := (&Project{api: oneLog{printed: printed}, token: token}).Logs(t.Context(), 1)
		if err != nil || len(told) > maxLogBytes+100 || !utf8.ValidString(told) || strings.Contains(told, token) {
			t.Errorf("got %d bytes, %v: %.300q", len(told), err, told)
		}
	})
}
