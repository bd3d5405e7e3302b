package userfile

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzText(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\ufeffa", "\xff\xfea\x00\r\x00", "\xfe\xff\x00a\xd8", "a\n\xe9", "a\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Text(data); err == nil && (!utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00")) {
			t.Errorf("got %q", text)
		}
	})
}
