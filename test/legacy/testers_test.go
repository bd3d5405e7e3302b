//go:build extended || shared

package legacy

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/test/harness"
)

// testers stand in for kubetest2's, and are as strict: they refuse a key that metadata.json has, read their marker and
// programs from a server, and write into whatever file has a program's name in the run's folder.
func testers() map[string]func(args []string) error {
	return map[string]func([]string) error{"kubetest2-tester-exec": execTester, "kubetest2-tester-ginkgo": ginkgoTester}
}

func TestMain(m *testing.M) {
	tester, isTester := testers()[filepath.Base(os.Args[0])]
	if !isTester {
		os.Exit(m.Run())
	}
	if err := tester(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tester:", err)
		os.Exit(255)
	}
}

// installKubetest2 puts the deployer and the testers on the Env's PATH, and returns the deployer's path.
func installKubetest2(t *testing.T, e *harness.Env) string {
	dir := filepath.Join(e.Dir, "bin")
	deployer := filepath.Join(dir, "kubetest2-kubeup")
	self, err := os.Executable()
	err = errors.Join(err, os.MkdirAll(dir, 0o755), os.Symlink(e.Binary, deployer))
	for name := range testers() {
		err = errors.Join(err, os.Symlink(self, filepath.Join(dir, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	e.Environ = append(e.Environ, "PATH="+dir+":"+os.Getenv("PATH"))
	return deployer
}

func claimMetadata(jobVersion string) error {
	path, values := filepath.Join(os.Getenv("ARTIFACTS"), "metadata.json"), map[string]string{}
	data, err := os.ReadFile(path)
	if err := cmp.Or(err, json.Unmarshal(data, &values)); err != nil {
		return err
	}
	for key, value := range map[string]string{"tester-version": "7", "job-version": jobVersion} {
		if _, taken := values[key]; taken {
			return fmt.Errorf("metadata.json has %s already", key)
		}
		values[key] = value
	}
	data, _ = json.Marshal(values)
	return os.WriteFile(path, data, 0o644)
}

func runInherited(program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}

func execTester(args []string) error {
	if err := claimMetadata(""); err != nil {
		return err
	}
	for i := range args {
		args[i] = os.ExpandEnv(args[i])
	}
	return runInherited(args[0], args[1:]...)
}

func ginkgoTester(args []string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	option := func(name, usual string) *string { return flags.String(name, usual, "") }
	// The real one has a server by default.
	server, folder, marker := option("test-package-url", ""), option("test-package-dir", "release"), option("test-package-marker", "latest.txt")
	focus, skip, labels := option("focus-regex", ""), option("skip-regex", ""), option("label-filter", "")
	provider, parallel, testArgs := option("provider", ""), option("parallel", "1"), option("test-args", "")
	timeout := flags.Duration("timeout", 24*time.Hour, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	more, err := shellquote.Split(*testArgs)
	if err != nil {
		return err
	}
	if !slices.Contains([]string{"", "skeleton", "local"}, *provider) || strings.Contains(*testArgs, "provider") {
		return errors.New("e2e.test could look for a cloud's credentials with that provider")
	}
	runDir := os.Getenv("KUBETEST2_RUN_DIR")
	version, err := fetchTestPackage(*server+"/"+*folder, *marker, runDir)
	if err != nil {
		return err
	}
	if err := claimMetadata(version); err != nil {
		return err
	}
	return runInherited(filepath.Join(runDir, "ginkgo"), append([]string{
		"--nodes=" + *parallel, filepath.Join(runDir, "e2e.test"), "--",
		"--kubeconfig=" + os.Getenv("KUBECONFIG"), "--kubectl-path=" + filepath.Join(runDir, "kubectl"), "--provider=" + *provider,
		"--ginkgo.focus=" + *focus, "--ginkgo.skip=" + *skip, "--ginkgo.label-filter=" + *labels, "--ginkgo.timeout=" + timeout.String(),
		"--report-dir=" + os.Getenv("ARTIFACTS"),
	}, more...)...)
}

// fetchTestPackage writes e2e.test, ginkgo and kubectl of a marker's version into a folder.
func fetchTestPackage(folder, marker, dir string) (version string, err error) {
	err = get(folder+"/"+marker, func(body io.Reader) error {
		text, err := io.ReadAll(body)
		version = strings.TrimSpace(string(text))
		return err
	})
	if err != nil {
		return "", err
	}
	folder += "/" + version
	return version, errors.Join(
		get(folder+"/bin/"+runtime.GOOS+"/"+runtime.GOARCH+"/kubectl", func(body io.Reader) error { return overwrite(filepath.Join(dir, "kubectl"), body) }),
		get(folder+"/kubernetes-test-"+hostPlatform+".tar.gz", func(body io.Reader) error { return unpackTests(body, dir) }))
}

func unpackTests(body io.Reader, dir string) error {
	plain, err := gzip.NewReader(body)
	if err != nil {
		return err
	}
	for archive := tar.NewReader(plain); err == nil; {
		var header *tar.Header
		if header, err = archive.Next(); err == nil {
			err = overwrite(filepath.Join(dir, filepath.Base(header.Name)), archive)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func get(url string, consume func(io.Reader) error) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return consume(response.Body)
}

// overwrite follows a link, and keeps the inode.
func overwrite(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(0o700), file.Close())
}
