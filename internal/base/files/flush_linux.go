package files

import (
	"os"

	"golang.org/x/sys/unix"
)

// Flush puts a folder's file system on disk, which is far quicker than doing so for each file.
func Flush(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
