package layerstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/treecopy"
)

// An unpacked layer's folder holds these two.
const (
	treeName   = "fs"
	recordName = "record.json"
)

// record lets a borrower tell whether a tree will do.
type record struct {
	// Entries shows up a tree that was being deleted while it was lent.
	Entries int `json:"entries"`
	// Bytes shows up files that a power cut has emptied, as it may in a new clone.
	Bytes int64 `json:"bytes"`
	// IDMaps say whom the files' owners stand for.
	IDMaps string `json:"idMaps"`
}

func recordOf(tree string) (r record, err error) {
	for _, name := range []string{"uid_map", "gid_map"} {
		text, err := os.ReadFile("/proc/self/" + name)
		if err != nil {
			return r, err
		}
		r.IDMaps += strings.Join(strings.Fields(string(text)), " ") + "\n"
	}
	err = filepath.WalkDir(tree, func(_ string, entry fs.DirEntry, err error) error {
		if r.Entries++; err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			r.Bytes += info.Size()
		}
		return err
	})
	return r, err
}

// isShareable leaves out the places of crontabs and mail queues: cron and Postfix distrust a file with several links.
func isShareable(path string) bool {
	return !strings.HasPrefix(path, "etc/") && !strings.HasPrefix(path, "var/spool/")
}

// KeepUnpacked makes the item for a tree that containerd has unpacked, and that must stay meanwhile.
func KeepUnpacked(ctx context.Context, tree, item string) error {
	r, err := recordOf(tree)
	if err != nil {
		return err
	}
	if err := os.Mkdir(item, 0o700); err != nil {
		return err
	}
	if err := treecopy.Copy(ctx, tree, filepath.Join(item, treeName), isShareable); err != nil {
		return err
	}
	return files.WriteVolatileJSON(filepath.Join(item, recordName), r)
}

// Link makes a new item of either kind from another. It copies a file that it cannot link.
func Link(ctx context.Context, from, to string) error {
	return treecopy.Copy(ctx, from, to, func(path string) bool { return isShareable(strings.TrimPrefix(path, treeName+"/")) })
}

// Tree returns the files of an unpacked layer's item, if they are whole and have the right owners for this machine.
func Tree(item string) (string, error) {
	tree := filepath.Join(item, treeName)
	var want record
	got, err := recordOf(tree)
	switch err = errors.Join(err, files.ReadJSON(filepath.Join(item, recordName), &want)); {
	case err != nil:
		return "", err
	case got.IDMaps != want.IDMaps:
		return "", errors.New("it was unpacked with other user ids")
	case got.Entries != want.Entries:
		return "", fmt.Errorf("it has %d of its %d entries", got.Entries, want.Entries)
	case got.Bytes != want.Bytes:
		return "", fmt.Errorf("it has %d of its %d bytes", got.Bytes, want.Bytes)
	}
	return tree, nil
}
