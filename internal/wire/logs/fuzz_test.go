package logs

import (
	"strings"
	"testing"
)

func FuzzRedact(f *testing.F) {
	f.Add("a ", " b")
	f.Add("-----BEGIN PRIVATE KEY-----\n", "\n-----END PRIVATE KEY-----")
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, secret := range []string{"Bearer abcdef.0123456789abcdef", "eyJhbGciOiJub25l.eyJzdWIiOiJtZSJ9.c2lnbmF0dXJl"} {
			var got strings.Builder
			end := secret[len(secret)-12:]
			err := redact(&got, strings.NewReader(before+" "+secret+" "+after))
			if err != nil || strings.Count(got.String(), end) > strings.Count(before+after, end) {
				t.Errorf("got %q, %v", &got, err)
			}
		}
	})
}
