package driver

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/parse/userfile"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagetags"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Load makes the images of an OCI or docker save archive available on every node, also those added later, and
// returns their names. Loading a name again replaces its image.
func (c *Cluster) Load(ctx context.Context, archive io.Reader) (images []string, err error) {
	return loadOperation.on(ctx, c, none{}, stream.IO{Stdin: archive})
}

var loadOperation = define("load", reads, (*session).loadImages)

func (s *session) loadImages(ctx context.Context, _ none, streams stream.IO) (tags []string, err error) {
	source := userfile.Interruptible(ctx, streams.Stdin)
	defer source.Close()
	archive, err := s.spool(func(file io.Writer) error {
		_, err := io.Copy(file, source)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	if tags, err = imagetags.Read(archive.reader()); err != nil {
		return nil, config.Problems{{Setting: "archive", Message: err.Error()}}
	}
	return tags, progress.Step(ctx, "Load "+strings.Join(tags, ", "), func(ctx context.Context) error {
		if err := s.refreshMachines(ctx); err != nil {
			return err
		}
		// Later machines may ask any master, so each must have every archive.
		if off := filter(s.masters(), func(m cloud.Machine) bool { return !isRunning(m) }); len(off) > 0 || len(s.machines) == 0 {
			return errors.New("not every master is running: run kube-up start")
		}
		err := s.onAgents(ctx, s.masters(), func(_ cloud.Machine, agent *agentapi.Client) error {
			_, err := agent.LoadImage(ctx, archive.reader())
			return err
		})
		if err != nil {
			return err
		}
		// A worker that is off catches up when it boots.
		return s.onAgents(ctx, filter(s.workers(), isRunning), func(_ cloud.Machine, agent *agentapi.Client) error { return agent.SyncImages(ctx) })
	})
}
