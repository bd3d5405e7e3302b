package driver

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

func manifest(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", namespace: default}\n"
}

// withOwnFiles brings a cluster up with addons, a build and, in a project, a metadata file. It returns their folder.
func (r *rig) withOwnFiles() string {
	addons, build, script := r.write("mine/addons/mine.yaml", manifest("first")), r.write("mine/build/version", "1.34.9"), r.write("mine/script", "first")
	r.up(func(s *config.Spec) {
		if s.Addons.Dirs, s.Kubernetes = []string{filepath.Dir(addons)}, filepath.Dir(build); r.provider == inProject {
			s.GCE.Node.MetadataFiles = map[string]string{"user-data": script}
		}
	})
	return filepath.Dir(script)
}

// hasOwnFiles ends the test unless a cluster runs with that edition of withOwnFiles' files.
func (r *rig) hasOwnFiles(name, edition string) {
	r.Helper()
	r.lookAt(name, func(c *fake.Cluster) {
		r.equal("the addons", c.Objects.Addons, map[string][]byte{"mine.yaml": []byte(manifest(edition))})
		r.equal("the Kubernetes", c.Machines[0].Stored.Config.KubernetesVersion, "1.34.9")
		if r.provider == inProject {
			r.equal("the files", c.Files, map[string][]byte{filepath.Join(r.dir, "mine", "script"): []byte(edition)})
		}
	})
}

func TestStoredFilesOutliveTheUsers(t *testing.T) {
	for what, lose := range map[string]func(dir string) error{
		"moved away": os.RemoveAll,
		"emptied":    func(dir string) error { return os.Remove(filepath.Join(dir, "addons", "mine.yaml")) },
	} {
		t.Run(what, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				r.must(lose(r.withOwnFiles()))
				r.must(r.cluster().Update(r.ctx(), switchAddon(config.AddonStorage, false)))
				r.must(r.cluster().Stop(r.ctx()))
				r.must(r.cluster().Start(r.ctx()))
				r.hasOwnFiles(clusterName, "first")

				backup := filepath.Join(r.dir, "backup")
				r.must(r.cluster().Backup(r.ctx(), backup))
				r.must(r.named("restored", "").Restore(r.ctx(), backup))
				r.hasOwnFiles("restored", "first")

				if r.provider == onHost {
					r.must(r.cluster().Snapshot(r.ctx(), "base"))
					r.must(r.named("clone", "").UpFrom(r.ctx(), "base", Edit{Apply: r.edit("clone").Apply, KeepFiles: true}))
					r.hasOwnFiles("clone", "first")
				}
			})
		})
	}
}

func TestUpReadsTheFilesAgain(t *testing.T) {
	onBoth(t, func(r *rig) {
		dir := r.withOwnFiles()
		r.write("mine/addons/mine.yaml", manifest("second"))
		r.write("mine/script", "second")
		changes, err := r.cluster().Changes(r.ctx(), r.edit(clusterName))
		r.must(err)
		r.equal("the first change", changes[0], Change{Action: "change", Kind: "addon", Name: "mine.yaml"})
		r.up()
		r.hasOwnFiles(clusterName, "second")

		r.must(os.RemoveAll(dir))
		r.refuses(func() error { return r.tryUp(r.ctx()) }, "addons.dirs")
	})
}

func TestFilesThatCannotBeKeptAreRefused(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		pipe := filepath.Join(t.TempDir(), "pipe")
		r.must(syscall.Mkfifo(pipe, 0o600))
		for path, text := range map[string]string{pipe: "is not a regular file", r.write("large", strings.Repeat("x", maxFileSize+1)): "is larger than 1 MiB"} {
			r.refuses(func() error {
				return r.tryUp(r.ctx(), func(s *config.Spec) { s.GCE.Master.MetadataFiles = map[string]string{"key": path} })
			}, "gce.master.metadataFiles.key", text)
		}
		r.refuses(func() error { return r.cluster().Restore(r.ctx(), pipe) }, "is not a regular file")
	})
}

func TestACloneReadsOnlyWhatIsNamedAgain(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		dir := r.withOwnFiles()
		r.must(r.cluster().Snapshot(r.ctx(), "base"))
		r.write("mine/addons/mine.yaml", manifest("second"))
		clone := func(name, named string) {
			r.must(r.named(name, "").UpFrom(r.ctx(), "base", Edit{Apply: r.edit(name).Apply, KeepFiles: true, Named: []string{filepath.Join(dir, named)}}))
		}
		clone("b", "build")
		r.hasOwnFiles("b", "first")
		r.must(os.RemoveAll(filepath.Join(dir, "build")))
		clone("c", "addons")
		r.hasOwnFiles("c", "second")
	})
}
