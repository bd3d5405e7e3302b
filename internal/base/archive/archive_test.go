package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func samples() (plain, compressed []byte) {
	var archive, zipped bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"a", "../b"} {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: 600})
		_, _ = w.Write(bytes.Repeat([]byte("x"), 600))
	}
	_ = w.Close()
	z := gzip.NewWriter(&zipped)
	_, _ = z.Write(archive.Bytes())
	_ = z.Close()
	return archive.Bytes(), zipped.Bytes()
}

func names(data []byte) (names []string, err error) {
	err = Walk(bytes.NewReader(data), func(header *tar.Header, _ io.Reader) error {
		names = append(names, header.Name)
		return nil
	})
	return names, err
}

func TestWalkAcceptsOnlyWholeArchives(t *testing.T) {
	plain, compressed := samples()
	for _, data := range [][]byte{plain, compressed} {
		if got, err := names(data); err != nil || !slices.Equal(got, []string{"a", "../b"}) {
			t.Errorf("got %q, %v", got, err)
		}
		for size := 0; size < len(data); size += 1 + len(data)/512*2 {
			if _, err := names(data[:size]); !errors.Is(err, ErrTruncated) && !errors.Is(err, ErrNotTar) {
				t.Fatalf("cut to %d of %d bytes: %v", size, len(data), err)
			}
		}
	}
	if _, err := names(plain[:1536]); !errors.Is(err, ErrTruncated) {
		t.Errorf("cut between two members: %v", err)
	}
	if _, err := names([]byte(strings.Repeat("text ", 400))); !errors.Is(err, ErrNotTar) {
		t.Errorf("text: %v", err)
	}
	compressed[len(compressed)-6]++
	if _, err := names(compressed); !errors.Is(err, gzip.ErrChecksum) {
		t.Errorf("wrong gzip checksum: %v", err)
	}
}
