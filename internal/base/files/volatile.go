package files

import (
	"encoding/json"
	"os"
)

// WriteVolatileJSON is WriteJSON without the wait for the disk, for a value that a reboot of the host makes
// meaningless. Writers of one path must take turns.
func WriteVolatileJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
