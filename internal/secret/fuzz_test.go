package secret

import (
	"strings"
	"testing"
)

// madeUpToken is put together here, so that no scanner takes this file for a leak.
const madeUpToken = "ghp_" + "R4nd0mL3tt3rsAndD1g1tsThatMeanN0th1n"

func FuzzAMaskedTextCanBeRestored(f *testing.F) {
	f.Add("DB_PASSWORD=hunter2!x\nAPI_KEY='a b c d'\n", "login with hunter2!x, API_KEY: a b c d")
	f.Add("machine example.com password postgres\nURL=https://me:s3cret@example.com\n", "password postgres, me:s3cret@host")
	f.Add(`{"token": "one\"two", "A_KEY": "abcd", "A_KEY": "efgh"}`, "A_KEY=abcd A_KEY=efgh")
	f.Add("", "export T="+madeUpToken+"\n-----BEGIN PRIVATE KEY-----\n"+strings.Repeat("Ab3/", 16)+"\nAb==\n-----END PRIVATE KEY-----\n")
	f.Fuzz(func(t *testing.T, settings, text string) {
		if strings.Contains(text, maskPrefix) {
			t.Skip("a mask that the text had cannot be told from a new one")
		}
		known := NewMasker(Values(settings))
		for _, masker := range []*Masker{known, known.Wary()} {
			if masked := masker.Mask(text); masker.Restore(masked, text) != text {
				t.Errorf("%q is masked as %q, and restored as %q", text, masked, masker.Restore(masked, text))
			}
		}
	})
}

func FuzzASecretIsMaskedWhateverSurroundsIt(f *testing.F) {
	f.Add("# settings\nPORT=80", "DEBUG=1")
	f.Add("NAME='two\nlines'", "[secret:other]")
	f.Add("export A_KEY=\"quoted\"\r", "-----BEGIN PRIVATE KEY-----")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "correct-h0rse-battery"
		settings := before + "\nDB_PASSWORD=" + password + "\n" + after
		if strings.Contains(before+after, password) || strings.Contains(before+after, madeUpToken) {
			t.Skip("a copy may be part of something else")
		}
		if masked := NewMasker(Values(settings)).Mask(settings); strings.Contains(masked, password) {
			t.Errorf("the password shows in %q", masked)
		}
		if masked := Mask(before + " " + madeUpToken + " " + after); strings.Contains(masked, madeUpToken) {
			t.Errorf("the token shows in %q", masked)
		}
	})
}
