package components

import (
	"bytes"
	"testing"
)

func FuzzScanVersion(f *testing.F) {
	f.Add([]byte("\x00v1.2\x00v1.35.0-rc.1+a\x00\x00v1.35.0-rc.1+a\x00"))
	f.Fuzz(func(t *testing.T, program []byte) {
		version := scanVersion(program)
		if again, err := parseVersion(version); version != "" && (err != nil || again != version || bytes.Count(program, []byte("\x00v1.")) < 2) {
			t.Errorf("found %q, which parses as %q, %v", version, again, err)
		}
	})
}
