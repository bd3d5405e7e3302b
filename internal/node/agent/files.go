//go:build linux

package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/addonmanager"
	"github.com/kube-up/kube-up/internal/node/install"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// revisionFile tells the addon manager that its folder is whole, and which set of files it holds.
const revisionFile = nodeconfig.AddonDir + "/" + addonmanager.RevisionFile

const podMakingTime = 250 * time.Millisecond

var root = install.Tree{Root: "/"}

func isAddon(path string) bool { return strings.HasPrefix(path, nodeconfig.AddonDir+"/") }

// putFiles puts one stage in place, less the addons.
func putFiles(output render.Output, stage render.Stage) error {
	return putEach(output, stage, func() {})
}

// putFilesInTurn pauses after each file until ctx ends. Pods that are made all at once leave a starting API server,
// which everything waits for, a third of a processor on a host that has two.
func putFilesInTurn(ctx context.Context, output render.Output, stage render.Stage) error {
	return putEach(output, stage, func() { sleep(ctx, podMakingTime) })
}

func putEach(output render.Output, stage render.Stage, after func()) error {
	for _, file := range output.Files {
		if file.Stage == stage && !isAddon(file.Path) {
			if err := root.Put(file); err != nil {
				return err
			}
			after()
		}
	}
	return nil
}

// forgetLastBoot removes what was rendered before this boot, so that nothing starts from it or takes it for current.
// What others have put beside it stays.
func forgetLastBoot(tree install.Tree, written []string) (err error) {
	if exists(filepath.Join(tree.Root, filepath.Dir(nodeconfig.ContainerdSocket))) {
		// This is not the boot's first agent, and pods may be using the files.
		return nil
	}
	for _, path := range append([]string{revisionFile, render.CNIConfigPath}, written...) {
		// The files below /var are credentials, which a kubelet needs as they were.
		if !strings.HasPrefix(path, "/var/") {
			err = errors.Join(err, tree.Remove(path))
		}
	}
	return err
}

func addonRevision(output render.Output) string {
	hash := sha256.New()
	for _, file := range output.Files {
		if isAddon(file.Path) {
			_, _ = fmt.Fprintf(hash, "%q %d %s", file.Path, len(file.Data), file.Data)
		}
	}
	return hex.EncodeToString(hash.Sum(nil))[:16]
}

// replaceFiles removes what earlier rounds wrote and this one does not, and puts the addons in place.
func (a *agent) replaceFiles(output render.Output) error {
	var paths []string
	for _, file := range output.Files {
		if file.Kind == render.Regular {
			paths = append(paths, file.Path)
		}
	}
	revision := render.File{Path: revisionFile, Mode: 0o644, Data: []byte(addonRevision(output))}
	data := a.store.get()
	addonsChange := data.Config.IsMaster() && !root.Holds(revision)
	outdated := slices.DeleteFunc(slices.Clone(data.Written), func(path string) bool { return slices.Contains(paths, path) })
	if addonsChange {
		outdated = append([]string{revisionFile}, outdated...)
	}
	for _, path := range outdated {
		if err := root.Remove(path); err != nil {
			return err
		}
	}
	if err := a.store.change(func(data *stored) { data.Written = paths }); err != nil || !addonsChange {
		return err
	}
	for _, file := range append(slices.Clone(output.Files), revision) {
		if isAddon(file.Path) {
			if err := root.Put(file); err != nil {
				return err
			}
		}
	}
	return nil
}
