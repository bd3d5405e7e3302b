//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagetags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// imageStore lists the archives that this machine has imported, oldest first. Masters also keep the archives,
// for machines that come later.
type imageStore struct {
	dir string
	// changing is held through a whole import, so that the last archive to load a tag wins.
	changing sync.Mutex
}

func (s *imageStore) indexPath() string { return filepath.Join(s.dir, "index.json") }

func (s *imageStore) archivePath(digest string) string {
	return filepath.Join(s.dir, filepath.Base(digest)+".tar")
}

func (s *imageStore) list() (images []agentapi.Image, err error) {
	if err := files.ReadJSON(s.indexPath(), &images); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return images, nil
}

// add stores and imports an archive. The caller holds changing.
func (s *imageStore) add(ctx context.Context, archive io.Reader, machine render.Machine, keep bool) (added agentapi.Image, err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return added, err
	}
	file, err := os.Create(filepath.Join(s.dir, "incoming"))
	if err != nil {
		return added, err
	}
	defer file.Close()
	defer func() { _ = os.Remove(file.Name()) }()
	if added.SHA256, err = copyHashed(file, archive); err != nil {
		return added, err
	}
	fromStart := func() io.Reader { return io.NewSectionReader(file, 0, 1<<62) }
	if added.Tags, err = imagetags.Read(fromStart()); err != nil {
		return added, err
	}
	if err := importImage(ctx, fromStart(), machine); err != nil {
		return added, err
	}
	if keep {
		if err := errors.Join(file.Sync(), os.Rename(file.Name(), s.archivePath(added.SHA256))); err != nil {
			return added, err
		}
	}
	return added, s.record(added)
}

// record lists an archive last, and forgets those whose every tag has been loaded again since.
func (s *imageStore) record(added agentapi.Image) error {
	images, err := s.list()
	if err != nil {
		return err
	}
	kept, later := []agentapi.Image{added}, slices.Clone(added.Tags)
	var replaced []agentapi.Image
	for _, older := range slices.Backward(images) {
		if slices.ContainsFunc(older.Tags, func(tag string) bool { return !slices.Contains(later, tag) }) {
			kept, later = append([]agentapi.Image{older}, kept...), append(later, older.Tags...)
		} else if older.SHA256 != added.SHA256 {
			replaced = append(replaced, older)
		}
	}
	if err := files.WriteJSON(s.indexPath(), kept); err != nil {
		return err
	}
	for _, older := range replaced {
		err = errors.Join(err, root.Remove(s.archivePath(older.SHA256)))
	}
	return err
}

// importImage pins what it imports, because the kubelet could not pull it again.
func importImage(ctx context.Context, archive io.Reader, machine render.Machine) error {
	snapshotter := "native"
	if machine.Overlay {
		snapshotter = "overlayfs"
	}
	_, err := run(ctx, archive, program("ctr"), "--address="+nodeconfig.ContainerdSocket, "--namespace=k8s.io",
		"images", "import", "--local", "--snapshotter="+snapshotter, "--label=io.cri-containerd.pinned=pinned", "-")
	return err
}

func (a *agent) loadImage(ctx context.Context, archive io.Reader) (agentapi.Image, error) {
	a.images.changing.Lock()
	defer a.images.changing.Unlock()
	return a.images.add(ctx, archive, a.machine, true)
}

// syncImages imports, in order, the archives that a master lists and this machine has not.
func (a *agent) syncImages(ctx context.Context) error {
	return a.askMasters(ctx, a.store.get().Secrets.Certificates[agentAPICertificate], a.syncImagesFrom)
}

func (a *agent) syncImagesFrom(ctx context.Context, master *agentapi.Client) error {
	a.images.changing.Lock()
	defer a.images.changing.Unlock()
	config := a.store.get().Config
	listCtx, cancel := a.masterLimit.Attempt(ctx, masterPatience)
	wanted, err := master.Images(listCtx)
	cancel()
	if err != nil {
		return err
	}
	have, err := a.images.list()
	if err != nil {
		return err
	}
	for _, want := range missingImages(have, wanted) {
		archive, err := master.Image(ctx, want)
		if err != nil {
			return err
		}
		_, err = a.images.add(ctx, archive, a.machine, config.IsMaster())
		if err := errors.Join(err, archive.Close()); err != nil {
			return fmt.Errorf("importing %v: %w", want.Tags, err)
		}
	}
	return nil
}

// missingImages returns the end of wanted from the first archive that should have the last word on a tag, and has not.
func missingImages(have, wanted []agentapi.Image) []agentapi.Image {
	current, final := tagOwners(have), tagOwners(wanted)
	for i, want := range wanted {
		if slices.ContainsFunc(want.Tags, func(tag string) bool { return final[tag] == want.SHA256 && current[tag] != want.SHA256 }) {
			return wanted[i:]
		}
	}
	return nil
}

func tagOwners(images []agentapi.Image) map[string]string {
	owners := map[string]string{}
	for _, image := range images {
		for _, tag := range image.Tags {
			owners[tag] = image.SHA256
		}
	}
	return owners
}

// copyImages fetches the loaded images. Masters answer once their API server is ready, so this also spares a
// rebooted worker's kubelet its back-off; but a worker must come up even if no master does.
func (r *round) copyImages(ctx context.Context) error {
	deadline := time.Now().Add(masterPatience)
	for ctx.Err() == nil {
		err := r.syncImages(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			log.Printf("going on without the loaded images for now: %v", err)
			go func() { _ = retry(ctx, masterPatience, logError, func() error { return r.syncImages(ctx) }) }()
			return nil
		}
		sleep(ctx, joinInterval)
	}
	return ctx.Err()
}

var errLacksImages = errors.New("it has not copied the loaded images itself")

// inheritImages gives a master that joined the loaded images. It does not go on without them, since it may come to
// be the only master. They are gone if no other has them, as after the restore of a cluster that lost every master.
func (r *round) inheritImages(ctx context.Context) error {
	data := r.store.get()
	if !data.LacksImages {
		return nil
	}
	err := retry(ctx, joinInterval, r.because("", "copying the loaded images"), func() error {
		lacking := 0
		err := r.askMasters(ctx, data.Secrets.Certificates[agentAPICertificate], func(ctx context.Context, master *agentapi.Client) error {
			err := r.syncImagesFrom(ctx, master)
			if err != nil && err.Error() == errLacksImages.Error() {
				lacking++
			}
			return err
		})
		if lacking == len(r.config.Cloud.Masters)-1 {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.LacksImages = false })
}
