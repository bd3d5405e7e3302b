package addonmanager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

const (
	// RevisionFile names the folder's content. A writer removes it first and writes it last.
	RevisionFile = ".revision"
	// UserDir is the subfolder in which each file or folder is an addon of its own.
	UserDir = "user"
)

// folder is the content of the addon folder at one moment.
type folder struct {
	// revision is empty unless the same one was there before and after the reading.
	revision string
	objects  manifest.Index
	// addons holds every addon, with the first problem in its files or nil.
	addons map[string]error
}

func (f folder) broken() bool {
	for _, problem := range f.addons {
		if problem != nil {
			return true
		}
	}
	return false
}

// addonOf names the addon that a file belongs to.
func addonOf(file string) string {
	top, rest, _ := strings.Cut(file, "/")
	if top == UserDir && rest != "" {
		name, _, _ := strings.Cut(rest, "/")
		return top + "/" + name
	}
	return top
}

func readFolder(dir string) folder {
	f := folder{objects: manifest.Index{}, addons: map[string]error{}}
	before := revisionStamp(dir)
	revision, _ := os.ReadFile(filepath.Join(dir, RevisionFile)) // Unreadable is as good as absent.
	files, err := manifest.Walk(dir)
	if err != nil {
		f.addons[filepath.Base(dir)] = err
	}
	users := manifest.Index{}
	for _, file := range files {
		addon, index := addonOf(file.Name), f.objects
		if strings.HasPrefix(addon, UserDir+"/") {
			index = users
		}
		if err := addFile(index, file); f.addons[addon] == nil {
			f.addons[addon] = err
		}
	}
	// A user's object replaces the catalogue's of the same name.
	maps.Copy(f.objects, users)
	if revisionStamp(dir) == before {
		f.revision = strings.TrimSpace(string(revision))
	}
	return f
}

func addFile(index manifest.Index, file manifest.File) error {
	data, err := file.Read()
	if err != nil {
		return err
	}
	objects, err := manifest.Parse(file.Name, data)
	if err != nil {
		return err
	}
	for _, object := range objects {
		err = errors.Join(err, index.Add(object))
	}
	return err
}

// followFolder sends the folder's content now and after each change. It polls, because inotify instances are
// scarce on a host of many machines, and do not follow links.
func followFolder(ctx context.Context, dir string, send func(folder)) {
	const period, periodsPerWalk = 100 * time.Millisecond, 5
	var revision, tree string
	for tick := 0; ; tick++ {
		if newRevision := revisionStamp(dir); newRevision != revision || tick%periodsPerWalk == 0 {
			if newTree := treeStamp(dir); newRevision != revision || newTree != tree {
				revision, tree = newRevision, newTree
				send(readFolder(dir))
			}
		}
		if !sleep(ctx, period) {
			return
		}
	}
}

func revisionStamp(dir string) string {
	path := filepath.Join(dir, RevisionFile)
	content, _ := os.ReadFile(path)
	return string(content) + stamp(os.Stat(path))
}

func treeStamp(dir string) string {
	files, err := manifest.Walk(dir)
	var out strings.Builder
	fmt.Fprintln(&out, err)
	for _, file := range files {
		fmt.Fprintln(&out, file.Name, stamp(file.Info, file.Err))
	}
	return out.String()
}

func stamp(info fs.FileInfo, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode())
}
