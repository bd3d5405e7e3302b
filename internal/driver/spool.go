package driver

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// spooled is content that several readers can read, in a file that has no name and so cannot be left behind.
type spooled struct {
	*os.File
	size int64
}

func (s *session) spool(fill func(io.Writer) error) (spooled, error) {
	// The cluster's folder is on a real disk, which the temporary folder often is not.
	dir := string(s.dir())
	if !s.dir().Exists() {
		dir = ""
	}
	file, err := os.CreateTemp(dir, ".spool-")
	if err != nil {
		return spooled{}, err
	}
	if err := errors.Join(os.Remove(file.Name()), fill(file)); err != nil {
		return spooled{}, errors.Join(err, file.Close())
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return spooled{}, fmt.Errorf("sizing a temporary file: %w", err)
	}
	return spooled{file, size}, nil
}

func (s spooled) reader() io.Reader { return io.NewSectionReader(s.File, 0, s.size) }
