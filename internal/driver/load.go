package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"strings"
	"sync/atomic"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// ImageSource is one image archive, plain or compressed.
type ImageSource struct {
	// Label is what messages call it.
	Label string
	// Size is 0 if it is unknown.
	Size int64
	// Tags are further names for its image.
	Tags []string
	// SavedAs is the name by which an engine was asked for it.
	SavedAs string
	// Write produces it. It is called when the sources before it have been read.
	Write func(context.Context, io.Writer) error `json:"-"`
}

// loadArgs describes standard input: each source in HTTP's chunked encoding or, if there are none, one bare archive.
type loadArgs struct{ Sources []ImageSource }

// Load makes the images of an archive available on every node, also those added later, and returns their names.
// Loading a name again replaces its image.
func (c *Cluster) Load(ctx context.Context, archive io.Reader) (images []string, err error) {
	return loadOperation.on(ctx, c, loadArgs{}, stream.IO{Stdin: archive})
}

// LoadAll is Load for several archives. If it refuses one, it loads none.
func (c *Cluster) LoadAll(ctx context.Context, sources []ImageSource) (images []string, err error) {
	for _, source := range sources {
		for _, tag := range source.Tags {
			if _, err := imagearchive.Normalise(tag); err != nil {
				return nil, refusal("--tag", "%v", err)
			} else if strings.Contains(tag, "@") {
				return nil, refusal("--tag", "%s has a digest: give NAME:TAG, and the image answers to its own digests too", tag)
			}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all, feed := io.Pipe()
	defer all.Close()
	go func() { _ = feed.CloseWithError(writeSources(ctx, feed, sources)) }()
	return loadOperation.on(ctx, c, loadArgs{sources}, stream.IO{Stdin: all})
}

func writeSources(ctx context.Context, w io.Writer, sources []ImageSource) error {
	// This waits for the first read, so that no engine is started for a cluster that does not exist.
	if _, err := w.Write(nil); err != nil {
		return err
	}
	for _, source := range sources {
		chunks := httputil.NewChunkedWriter(w)
		if err := source.Write(ctx, chunks); err != nil {
			return err
		}
		if err := chunks.Close(); err != nil {
			return err
		}
	}
	return nil
}

var loadOperation = define("load", reads, (*session).loadImages)

func (s *session) loadImages(ctx context.Context, args loadArgs, streams stream.IO) ([]string, error) {
	if err := s.refusePaused(ctx); err != nil {
		return nil, err
	}
	reader, err := imagearchive.NewReader(s.scratchDir(), s.kind.Architecture(s.Spec))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if sharer, ok := s.provider.(cloud.LayerSharer); ok {
		reader.Know(sharer.HeldLayers())
	}
	images, err := readSources(ctx, reader, args.Sources, streams.Stdin)
	if err != nil {
		return nil, err
	}
	names := imagearchive.Names(images)
	return names, progress.Step(ctx, "Load "+abridged(names), func(ctx context.Context) error {
		if err := s.requireEveryMaster(ctx); err != nil {
			return err
		}
		if old, _ := s.hasFirstReleasesAgents(ctx); old {
			progress.Warnf(ctx, "cluster %s runs an earlier kube-up, which frees no image that is replaced: kube-up start replaces that, and leaves pods running", s.Spec.Name)
		}
		if err := s.sendImages(ctx, images); err != nil {
			return err
		}
		return s.syncWorkersImages(ctx)
	})
}

// requireEveryMaster comes before a change to the images. Later machines may ask any master, so all must agree.
func (s *session) requireEveryMaster(ctx context.Context) error {
	if err := s.refreshMachines(ctx); err != nil {
		return err
	}
	if masters := s.masters(); len(masters) == 0 || len(filter(masters, isRunning)) < len(masters) {
		return errors.New("not every master is running: run kube-up start")
	}
	return nil
}

// changeMastersImages takes turns with other commands, so that all masters see their changes in one order.
func (s *session) changeMastersImages(ctx context.Context, change func(*agentapi.Client) error) error {
	if len(s.masters()) > 1 && s.dir().Exists() {
		unlock, err := files.LockAgainst(ctx, s.dir().Path("images.lock"), "another change of the images to end")
		if err != nil {
			return err
		}
		defer unlock()
	}
	return s.onAgents(ctx, s.masters(), func(_ cloud.Machine, agent *agentapi.Client) error { return change(agent) })
}

// syncWorkersImages leaves out the workers that are off, which catch up when they boot.
func (s *session) syncWorkersImages(ctx context.Context) error {
	for _, machine := range filter(s.workers(), func(m cloud.Machine) bool { return m.State == cloud.Paused }) {
		progress.Warnf(ctx, "%s is paused, and keeps the images that it has: run this command again once it runs", machine.Name)
	}
	running := filter(s.workers(), isRunning)
	var synced atomic.Int64
	progress.Waitf(ctx, "the workers")
	return s.onAgents(ctx, running, func(_ cloud.Machine, agent *agentapi.Client) error {
		err := agent.SyncImages(ctx)
		if err == nil {
			progress.Reachedf(ctx, "%d of %d workers", synced.Add(1), len(running))
		}
		return err
	})
}

func abridged(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
