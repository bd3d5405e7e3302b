package stream

import (
	"bytes"
	"testing"
)

func FuzzFrames(f *testing.F) {
	for _, seed := range []string{"\x04\x00\x00\x00\x02ab\x02\x00\x00\x00\x00", "\x00\xff\xff\xff\xff", "\x01\x00\x00\x00\x09short"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var copied bytes.Buffer
		in, out := frames{conn: bytes.NewBuffer(data)}, frames{conn: &copied}
		for ch, frame, err := in.read(); err == nil; ch, frame, err = in.read() {
			_ = out.write(ch, frame)
		}
		if !bytes.HasPrefix(data, copied.Bytes()) {
			t.Errorf("the frames are written back as %q", &copied)
		}
	})
}
