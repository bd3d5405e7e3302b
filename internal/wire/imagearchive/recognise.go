package imagearchive

import (
	"bytes"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// compareSize is how much is compared at a time. A smaller member is not worth recognising.
const compareSize = 1 << 17

// Know spares the Reader hashing, storing and checking a member that equals one of the layers byte for byte.
func (r *Reader) Know(layers []layerstore.Held) { r.known = layers }

// lookalike is a known layer that a member has equalled so far.
type lookalike struct {
	blob
	file *os.File
}

func (r *Reader) lookalikes(size int64) (found []lookalike) {
	opened := map[string]bool{}
	for _, layer := range r.known {
		if size < compareSize || layer.Size != size || opened[layer.Digest] {
			continue
		}
		digest, badDigest := v1.NewHash(layer.Digest)
		diffID, badDiffID := v1.NewHash(layer.DiffID)
		if badDigest != nil || badDiffID != nil {
			continue
		}
		// An open file stays readable when its master drops it.
		if file, err := layer.Open(); err == nil {
			opened[layer.Digest] = true
			found = append(found, lookalike{blob{digest: digest, in: file, size: size, checkedDiffID: diffID}, file})
		}
	}
	return found
}

// recognise returns the known layer that a member equals, or else a reader of the whole member.
func (r *Reader) recognise(member io.Reader, size int64) (same blob, whole io.Reader, err error) {
	candidates := r.lookalikes(size)
	if candidates == nil {
		return blob{}, member, nil
	}
	read, held := make([]byte, compareSize), make([]byte, compareSize)
	defer func() {
		// The first is read again later.
		r.opened = append(r.opened, candidates[0].file)
		closeAll(candidates[1:])
	}()
	for offset := int64(0); offset < size; offset += compareSize {
		length := min(compareSize, size-offset)
		if _, err := io.ReadFull(member, read[:length]); err != nil {
			return blob{}, nil, err
		}
		var equal, others []lookalike
		for _, candidate := range candidates {
			if _, err := candidate.file.ReadAt(held[:length], offset); err == nil && bytes.Equal(read[:length], held[:length]) {
				equal = append(equal, candidate)
			} else {
				others = append(others, candidate)
			}
		}
		if equal == nil {
			return blob{}, io.MultiReader(io.NewSectionReader(candidates[0].file, 0, offset), bytes.NewReader(read[:length]), member), nil
		}
		closeAll(others)
		candidates = equal
	}
	return candidates[0].blob, nil, nil
}

func closeAll(lookalikes []lookalike) {
	for _, l := range lookalikes {
		_ = l.file.Close()
	}
}
