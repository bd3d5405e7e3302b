package driver

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
)

const library = "docker.io/library/"

func sourceOf(label string, files imagetest.Files, tags ...string) ImageSource {
	return ImageSource{Label: label, Tags: tags, Write: func(_ context.Context, w io.Writer) error {
		_, err := w.Write(files.Tar())
		return err
	}}
}

// savedImage is an archive of an image that runs on either provider's default machines.
func savedImage(mark string, names ...string) imagetest.Files {
	return imagetest.DockerLegacy(imagetest.Marked(mark).For("linux/"), names...)
}

func (r *rig) load(sources ...ImageSource) []string {
	r.Helper()
	names, err := r.cluster().LoadAll(r.ctx(), sources)
	r.must(err)
	return names
}

// wantImages looks at the list, and at every machine.
func (r *rig) wantImages(want ...string) {
	r.Helper()
	images, err := r.cluster().Images(r.ctx())
	r.must(err)
	var listed []string
	for _, image := range images {
		listed = append(listed, image.Name)
	}
	r.equal("the list", listed, want)
	r.look(func(c *fake.Cluster) {
		for _, m := range c.Machines {
			r.equal("the images of "+m.Name, slices.Sorted(slices.Values(m.Images)), want)
		}
	})
}

func TestLoadReachesEveryRunningMachine(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up()
		r.refuses(func() error { _, err := r.cluster().Load(r.ctx(), strings.NewReader("no archive")); return err }, "archive")
		r.must(r.cluster().Fault(r.ctx(), "a-minion-2", cloud.PowerOff))
		tags, err := r.cluster().Load(r.ctx(), imageArchive("app:1"))
		r.must(err)
		r.equal("the names", tags, []string{"docker.io/library/app:1"})
		r.look(func(c *fake.Cluster) {
			r.equal("the images", [][]string{c.Machines[0].Images, c.Machines[1].Images, c.Machines[2].Images}, [][]string{tags, tags, nil})
		})
		r.must(r.cluster().Fault(r.ctx(), "a-master-1", cloud.PowerOff))
		_, err = r.cluster().Load(r.ctx(), imageArchive("app:2"))
		r.fails(err, "not every master is running")
	})
}

func TestOneBadSourceLoadsNothing(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up()
		good := sourceOf("good.tar", savedImage("good", "good:1"))
		two := imagetest.Files{}
		two.Layout(two.Image(imagetest.Marked("1").For("linux/")), two.Image(imagetest.Marked("2").For("linux/")))
		damaged := savedImage("damaged", "damaged:1")
		for name := range damaged {
			if strings.HasSuffix(name, "layer.tar") {
				damaged[name] = imagetest.Files{"mark": []byte("changed")}.Tar()
			}
		}
		for _, test := range []struct {
			source ImageSource
			want   []string
		}{
			{sourceOf("ibm.tar", imagetest.Buildx("r.test/ibm:1", imagetest.Marked("").For("linux/s390x"))), []string{"ibm.tar", "r.test/ibm:1", "linux/s390x"}},
			{sourceOf("bad.tar", damaged), []string{"bad.tar", "damaged:1", "is damaged"}},
			{sourceOf("id.tar", savedImage("unnamed")), []string{"id.tar", "--tag NAME:TAG"}},
			{sourceOf("two.tar", two, "app:1"), []string{"--tag", "could mean any of"}},
			{sourceOf("id.tar", savedImage("unnamed"), "App:1"), []string{"--tag", "not an image name"}},
			{sourceOf("id.tar", savedImage("unnamed"), "app@"+imagetest.Digest(nil)), []string{"--tag", "has a digest"}},
		} {
			r.refuses(func() error { _, err := r.cluster().LoadAll(r.ctx(), []ImageSource{good, test.source}); return err }, test.want...)
		}

		failing := ImageSource{Label: "app:dev", Write: func(context.Context, io.Writer) error { return errors.New("no such image") }}
		_, err := r.cluster().LoadAll(r.ctx(), []ImageSource{good, failing})
		r.equal("the failure", []any{err.Error(), isRefusal(err)}, []any{"app:dev: no such image", false})
		r.wantImages()
	})
}

func TestLoadGivesTheNamesAskedFor(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up()
		r.equal("the tags", r.load(sourceOf("id.tar", savedImage("unnamed"), "a:1", "r.test/a")), []string{library + "a:1", "r.test/a:latest"})
		savedAs := func(asked, answered string) []string {
			source := sourceOf(asked, savedImage("podman", answered))
			source.SavedAs = asked
			return r.load(source)
		}
		r.equal("Podman's answer", savedAs("app:dev", "localhost/app:dev"), []string{library + "app:dev", "localhost/app:dev"})
		r.equal("Podman's answer", savedAs("team/app", "quay.test/team/app:latest"), []string{"docker.io/team/app:latest", "quay.test/team/app:latest"})
		r.equal("Docker's answer for a repository", savedAs("db", "db:2"), []string{library + "db:2"})
		if said := r.said(); strings.Contains(said, "--tag") {
			r.Fatalf("it said\n%s", said)
		}

		mixed := imagetest.Files{}
		mixed.Layout(imagetest.Named(mixed.Image(imagetest.Marked("1").For("linux/")), "b:1"), imagetest.RefNamed(mixed.Image(imagetest.Marked("2").For("linux/")), "v2"))
		r.load(sourceOf("mixed.tar", mixed), sourceOf("podman.tar", savedImage("piped", "localhost/c:1")), sourceOf("again.tar", savedImage("3", "b:1")))
		r.fails(errors.New(r.said()), `leaving out the image "v2"`, "localhost/c:1 in full: for c:1, load it with --tag c:1", "b:1 names two images: taking the last, from again.tar")
	})
}

func TestLoadSaysHowFarItIs(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up()
		data := savedImage(strings.Repeat("x", 4<<20), "big:1").Tar()
		r.load(ImageSource{Label: "big.tar", Size: int64(len(data)), Write: func(_ context.Context, w io.Writer) (err error) {
			_, err = w.Write(data)
			return err
		}})
		for step, want := range map[string]string{"Read big.tar": " of 4.0 MiB (100%)", "Load " + library + "big:1": "2 of 2 workers"} {
			if !slices.ContainsFunc(r.events, func(e progress.Event) bool { return e.Step == step && strings.HasSuffix(e.Message, want) }) {
				r.Fatalf("%s never said %q: %v", step, want, r.events)
			}
		}
	})
}

func TestRemoveTakesAnyReference(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up()
		remove := func(references ...string) error { _, err := r.cluster().RemoveImages(r.ctx(), references); return err }
		r.refuses(func() error { return remove("app:1") }, "was not loaded")
		pulled, index, manifest := imagetest.DockerContainerd(imagetest.Marked("pulled").For("linux/"), library+"app:1")
		r.load(sourceOf("a.tar", pulled, "app:2"), sourceOf("b.tar", savedImage("b", "b:1", "c:1")))
		images, err := r.cluster().Images(r.ctx())
		r.must(err)
		r.equal("the first", []any{images[0].Digest, images[0].References, images[0].Size > 0},
			[]any{index, []string{library + "app:1", library + "app@" + index, library + "app@" + manifest}, true})

		r.refuses(func() error { return remove("b:1", "app") }, "app:latest was not loaded", library+"app:1, "+library+"app:2")
		r.refuses(func() error { return remove("a b") }, "not an image name")
		r.wantImages(library+"app:1", library+"app:2", library+"b:1", library+"c:1")
		r.must(remove("b:1", "app:1@"+manifest))
		r.wantImages(library + "c:1")
		r.load(sourceOf("a.tar", pulled))
		r.must(remove(index))
		r.wantImages(library + "c:1")
		r.load(sourceOf("podman.tar", savedImage("d", "localhost/d:1"), "d:1", "d:2"))
		r.must(remove("d:1"))
		r.wantImages(library+"c:1", library+"d:2")
		r.fails(errors.New(r.said()), "under another name: "+library+"d:2")

		r.look(func(c *fake.Cluster) { c.Machine("a-master-1").State = cloud.Stopped })
		r.fails(remove("c:1"), "not every master is running")
		_, err = r.cluster().Images(r.ctx())
		r.fails(err, "kube-up start")
	})
}

func TestAKilledLoadOrRemovalIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	command := func(r *rig, ctx context.Context) error {
		_, err := r.cluster().LoadAll(ctx, []ImageSource{sourceOf("new.tar", savedImage("new", "new:1"))})
		if err == nil {
			_, err = r.cluster().RemoveImages(ctx, []string{"old:1"})
		}
		return err
	}
	killAround(t, onHost, func(call string) bool { return strings.Contains(call, "images") }, func(r *rig) {
		r.up(threeMastersAndAWorker)
		r.load(sourceOf("old.tar", savedImage("old", "old:1")))
	}, command, func(r *rig) {
		r.must(command(r, r.ctx()))
		r.wantImages(library + "new:1")
	})
}

func TestAMasterIsSentOnlyTheBlobsThatItLacks(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up()
		// Each new image has a manifest, a config and a top layer of its own.
		for _, c := range []struct {
			top   string
			taken int
		}{{"1", 4}, {"1", 4}, {"2", 7}} {
			image := imagetest.Image{Layers: []imagetest.Files{{"base": nil}, {"top": []byte(c.top)}}}
			r.load(sourceOf("app.tar", imagetest.DockerLegacy(image.For("linux/"), "app:1")))
			r.look(func(cluster *fake.Cluster) { r.equal("the blobs taken", cluster.Machines[0].BlobsTaken, c.taken) })
		}
		r.wantImages(library + "app:1")
	})
}

func TestTheFirstReleasesAgentsLoadButCannotRemove(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.upAsReleased()
		r.load(sourceOf("app.tar", savedImage("app", "app:1")))
		r.fails(errors.New(r.said()), "frees no image that is replaced")
		remove := func() error { _, err := r.cluster().RemoveImages(r.ctx(), []string{"app:1"}); return err }
		r.refuses(remove, "kube-up start")
		r.wantImages(library + "app:1")
		r.must(r.cluster().Start(r.ctx()))
		r.must(remove())
		r.wantImages()
	})
}
