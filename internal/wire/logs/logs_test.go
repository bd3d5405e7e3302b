package logs

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func pemKey(kind string) string {
	return fmt.Sprintf("-----BEGIN %sPRIVATE KEY-----\nc2VjcmV0\n-----END %[1]sPRIVATE KEY-----\n", kind)
}

func TestRedact(t *testing.T) {
	const ordinary = "event kubernetes-master.18837abc18837abc: token cleaner started, -----BEGIN CERTIFICATE-----\nno newline"
	tests := map[string]string{
		ordinary: ordinary,
		"a eyJhbGciOiJub25l.eyJzdWIiOiJtZSJ9.c2lnbmF0dXJl b\n":                        "a [redacted] b\n",
		"ya29." + strings.Repeat("x", 30):                                             "[redacted]",
		"Authorization: Bearer abcdef.0123456789abcdef\n":                             "Authorization: Bearer [redacted]\n",
		`{"bootstrapToken":"abcdef.0123456789abcdef"}`:                                `{"bootstrapToken":"[redacted]"}`,
		"before\n" + pemKey("EC ") + "after\n":                                        "before\n[redacted]\nafter\n",
		fmt.Sprintf("key=%q\nafter\n", pemKey("")):                                    "key=\"[redacted]\nafter\n",
		"-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("x\n", keyLines) + "after\n": "[redacted]\nafter\n",
	}
	for _, kind := range []string{"", "EC ", "RSA "} {
		tests["client-key-data: "+base64.StdEncoding.EncodeToString([]byte(pemKey(kind)))+"\n"] = "client-key-data: [redacted]\n"
	}
	for log, want := range tests {
		var got strings.Builder
		if err := redact(&got, strings.NewReader(log)); err != nil || got.String() != want {
			t.Errorf("%q gave %q and %v, want %q", log, &got, err, want)
		}
	}
}

func TestCollect(t *testing.T) {
	dir := fstest.MapFS{
		"etcd.log":                 {Data: []byte(pemKey(""))},
		"etcd.log.1":               {Data: []byte("older")},
		"pods/ns_web_1/web/0.log":  {Data: []byte("pod")},
		"link.log":                 {Data: []byte("etcd.log"), Mode: fs.ModeSymlink},
		"containers/duplicate.log": {},
		"wtmp":                     {},
	}
	got := map[string]string{}
	err := Collect(dir, func(name string, content io.Reader) error {
		data, err := io.ReadAll(content)
		got[name] = string(data)
		return err
	})
	if want := map[string]string{"etcd.log": "[redacted]\n", "etcd.log.1": "older", "pods/ns_web_1/web/0.log": "pod"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestTail(t *testing.T) {
	for log, want := range map[string]string{
		"short\n": "short\n",
		strings.Repeat("line\n", tailBytes) + pemKey(""): strings.Repeat("line\n", tailLines-1) + "[redacted]\n",
	} {
		if got, err := Tail(strings.NewReader(log)); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestRotateUnderAnOpenWriter(t *testing.T) {
	dir := t.TempDir()
	writer, err := os.OpenFile(filepath.Join(dir, "a.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	for _, text := range []string{"first", "second", "third", "end"} {
		_, _ = writer.WriteString(text)
		if err := Rotate(dir, 4, 2); err != nil {
			t.Fatal(err)
		}
	}
	got := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		info, _ := entry.Info()
		got[entry.Name()] = fmt.Sprintf("%o %s", info.Mode(), data)
	}
	if want := map[string]string{"a.log": "600 end", "a.log.1": "600 third", "a.log.2": "600 second"}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
