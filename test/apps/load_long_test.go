//go:build extended && linux

package apps

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/test/harness"
	"github.com/kube-up/kube-up/test/operate/scenario"
)

// realTools builds the folder "root" with buildah, and passes it to kube-up in every form that the tools write.
const realTools = `set -euo pipefail
printf '[storage]\ndriver="vfs"\ngraphroot="%s/store"\nrunroot="%s/run"\n' "$PWD" "$PWD" >storage.conf
printf '[engine]\nevents_logger="none"\ntmp_dir="%s/tmp"\n' "$PWD" >containers.conf
export CONTAINERS_STORAGE_CONF=$PWD/storage.conf CONTAINERS_CONF=$PWD/containers.conf
load() { "$0" load --name tools "$@"; }
build() {
  printf %s "$1" >root/mark
  container=$(buildah from scratch)
  buildah copy -q "$container" root /
  buildah config --entrypoint '["/probe"]' "${@:2}" "$container"
  buildah commit -q --manifest list "$container" "$1:1"
}
build other --arch s390x
build app

load app:1
podman save -q --format oci-archive app:1 | xz -0 | load --tag podman-oci:1
for format in oci-dir docker-dir; do
  podman save -q --format $format -o $format app:1
  load --tag podman-$format:1 $format
done
buildah push -q app:1 docker-archive:buildah.tar:buildah:1
bzip2 -1 buildah.tar
buildah manifest push -q --all --digestfile index list oci-archive:list.tar:list:1
skopeo copy -q --digestfile manifest --dest-compress-format zstd oci-archive:list.tar oci:layout:skopeo:1
load buildah.tar.bz2 layout <(zstd <list.tar)
`

func TestLongImagesOfRealTools(t *testing.T) {
	env := harness.NewEnv(t)
	c := env.Up(t, "tools", "--nodes=0")
	env.WriteFile(t, "root/probe", string(harness.Workload(t, nil).Layers[0]["probe"]))
	env.RunProgram(t, nil, "chmod", "+x", "root/probe").Expect(t, 0)
	t.Log(env.RunProgram(t, nil, "bash", "-c", realTools, env.Binary).Expect(t, 0))
	digest := func(file string) string {
		return strings.TrimSpace(env.RunProgram(t, nil, "cat", file).Expect(t, 0).Stdout)
	}
	marks := map[string]string{"list@" + digest("index"): "app", "skopeo:1@" + digest("manifest"): "app"}
	for _, name := range []string{"app", "localhost/app", "podman-oci", "podman-oci-dir", "podman-docker-dir", "buildah", "list", "docker.io/library/skopeo"} {
		marks[name+":1"] = "app"
	}
	for name, files := range map[string]imagetest.Files{
		"classic": imagetest.DockerClassic(markedImage(t, "classic"), "docker.io/library/classic:1"),
		"buildx":  imagetest.Buildx("docker.io/library/buildx:1", markedImage(t, "other").For("linux/386"), markedImage(t, "buildx")),
	} {
		c.Must(t, "load", env.WriteFile(t, name+".tar", string(files.Tar())))
		marks[name+":1"] = name
	}
	newSpace(t, c).finds("all", scenario.Masters(t, c)[0], marks)
	t.Log(c.Must(t, "images").Stdout)
}

func loadMarked(t *testing.T, c *harness.Cluster, marks map[string]string) {
	t.Helper()
	files := imagetest.Files{}
	var manifests []imagetest.Object
	for name, mark := range marks {
		layers := []imagetest.Object{}
		image := markedImage(t, mark)
		// Plain layers, so that a search finds the mark.
		for _, layer := range image.Layers {
			layers = append(layers, files.Blob("application/vnd.oci.image.layer.v1.tar", layer.Tar()))
		}
		manifest := files.Manifest(files.Blob("application/vnd.oci.image.config.v1+json", image.Config()), layers...)
		manifests = append(manifests, imagetest.Named(manifest, "docker.io/library/"+name))
	}
	c.Env.RunProgram(t, bytes.NewReader(files.Layout(manifests...).Tar()), c.Env.Binary, "load", "--name", c.Name).Expect(t, 0)
}

func wantListed(t *testing.T, c *harness.Cluster, want ...string) {
	t.Helper()
	listed := listedImages(t, c)
	if got := strings.ReplaceAll(fmt.Sprint(slices.Sorted(maps.Keys(listed))), "docker.io/library/", ""); got != fmt.Sprint(want) {
		t.Errorf("images lists %s, not %s", got, want)
	}
	for _, image := range listed {
		if image.Size < 1<<20 {
			t.Errorf("images lists %+v", image)
		}
	}
}

func TestLongImagesOnThreeMastersAndAWorkerThatWasOff(t *testing.T) {
	env := harness.NewEnv(t)
	c := env.Up(t, "away", "--masters=3", "--nodes=1")
	s, masters, node := newSpace(t, c), scenario.Masters(t, c), scenario.Workers(t, c)[0]
	loadMarked(t, c, map[string]string{"kept:1": "kept", "replaced:1": freedMark + "old", "removed:1": freedMark + "removed", "busy:1": "busy"})

	s.start(pod{name: "busy", node: node, image: "busy:1"})
	c.Must(t, "images", "remove", "busy:1")
	s.exec("busy", "read", "/mark").Expect(t, 0, "busy")

	// Its size keeps the masters busy while the driver is killed.
	filling := make([]byte, 100<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(filling)
	large := env.WriteFile(t, "large.tar", string(harness.WorkloadArchive(t, "large:1", imagetest.Files{"mark": []byte(freedMark + "large"), "filling": filling})))
	scenario.KillAt(t, c, "Load docker.io/library/large:1", "load", large)
	t.Log(c.Must(t, "load", large).Stderr)
	env.WantUnpackedOnce(t, "filling", 4)
	if tracesOfFreed(t, c, node) == "" {
		t.Error("the worker lacks the images that it is to free")
	}
	wantListed(t, c, "kept:1", "large:1", "removed:1", "replaced:1")

	c.Must(t, "fault", "power-off", node)
	loadMarked(t, c, map[string]string{"replaced:1": "new"})
	c.Must(t, "images", "remove", "removed:1", "large:1")
	c.Must(t, "start")
	wantListed(t, c, "kept:1", "replaced:1")
	s.finds("back", node, map[string]string{"kept:1": "kept", "replaced:1": "new"})
	wantFreed(t, c, append(masters, node)...)
}

func TestLongImagesThatTheFirstReleaseStored(t *testing.T) {
	env := harness.NewEnv(t)
	released := env.Released(t).Up(t, "aged", "--nodes=1")
	loadMarked(t, released, map[string]string{"kept:1": "kept", "replaced:1": freedMark + "old", "removed:1": freedMark + "removed"})
	loadMarked(t, released, map[string]string{"replaced:1": "new"})
	released.Must(t, "load", env.WriteFile(t, "saved.tar", string(marked(t, "saved:1", "saved"))))

	c := env.Connect(t, "aged")
	s, master, node := newSpace(t, c), scenario.Masters(t, c)[0], scenario.Workers(t, c)[0]
	pulled, index, _ := imagetest.DockerContainerd(markedImage(t, "pulled"), pulledImage)
	c.Must(t, "load", env.WriteFile(t, "pulled.tar", string(pulled.Tar())))
	marks := map[string]string{"kept:1": "kept", "replaced:1": "new", "saved:1": "saved", "pulled@" + index: "pulled"}
	s.finds("on-old-agents", node, marks)
	wantListed(t, c, "kept:1", "pulled:7", "removed:1", "replaced:1", "saved:1")
	c.Run(t, "images", "remove", "removed:1").Expect(t, 2, "kube-up start")

	c.Must(t, "start")
	c.Must(t, "images", "remove", "removed:1")
	wantListed(t, c, "kept:1", "pulled:7", "replaced:1", "saved:1")
	c.Must(t, "up", "--nodes=2")
	for i, node := range scenario.Workers(t, c) {
		s.finds(fmt.Sprint("on-new-agents-", i), node, marks)
	}
	wantFreed(t, c, append(scenario.Workers(t, c), master)...)

	// The released driver sends an archive as it is.
	released.Must(t, "load", env.WriteFile(t, "late.tar.gz", string(imagetest.Gzip(marked(t, "late:1", "late")))))
	s.finds("late", node, map[string]string{"late:1": "late"})
}
