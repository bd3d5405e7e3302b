package components

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/base/proxyenv"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// recipes holds one wrapper module a folder. Names end in .txt, since a go.mod cannot be embedded.
//
//go:embed recipes/*/*
var recipes embed.FS

// compiler builds programs from their makers' Go modules.
type compiler struct {
	platform platform
	// turn keeps a run's own builds in line, so that the lock is only ever another run's.
	turn *semaphore.Weighted
}

func (compiler) batch(c component) string {
	if c.build == nil {
		return ""
	}
	return c.build.recipe
}

// stamp changes with the recipe, so that a program is built again when its plugins or dependencies change.
func (b *build) stamp() string {
	if b == nil {
		return ""
	}
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, b.packages, b.stamps)
	_, _ = hash.Write([]byte(b.tags))
	_ = walkRecipe(b.recipe, func(name string, data []byte) error {
		if name != "go.sum" {
			_, _ = hash.Write(data)
		}
		return nil
	})
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func walkRecipe(recipe string, visit func(name string, data []byte) error) error {
	root := "recipes/" + recipe
	return fs.WalkDir(recipes, root, func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		data, err := recipes.ReadFile(name)
		if err != nil {
			return err
		}
		return visit(strings.TrimSuffix(strings.TrimPrefix(name, root+"/"), ".txt"), data)
	})
}

func (s compiler) check(ctx context.Context, c component) error {
	_, err := s.goFor(ctx, c.build)
	return err
}

// goFor returns the path of go, if the host has all the tools of a build.
func (s compiler) goFor(ctx context.Context, b *build) (string, error) {
	goTool, err := findGo(ctx, b)
	if err == nil && b.cLibraries != nil {
		err = checkCTools(ctx, b, s.platform)
	}
	return goTool, err
}

func (s compiler) fetch(ctx context.Context, w *workspace, batch []component) ([]entry, error) {
	goTool, err := s.goFor(ctx, batch[0].build)
	if err != nil {
		return nil, err
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)
	if batch[0].build.lastResort {
		progress.Notef(ctx, "No allowed source has %s ready-made, so it is compiled, once. Expect up to %d min", describe(batch), minutesFor(batch))
	}
	entries := make([]entry, len(batch))
	return entries, progress.Step(ctx, "Compile "+describe(batch), func(ctx context.Context) error {
		// One build at a time: two would each compile the packages that they share.
		unlock, err := w.lock(ctx, "compiler", "the compile of another command to end")
		if err != nil {
			return err
		}
		defer unlock()
		out, err := os.MkdirTemp(w.dir, "go")
		if err != nil {
			return err
		}
		if err := s.compile(ctx, w, goTool, out, batch); err != nil {
			return err
		}
		for i, c := range batch {
			entries[i].Stamp = c.build.stamp()
			for j, name := range c.all() {
				output := filepath.Join(out, outputName(c.build.packages[j]))
				if name == "kube-apiserver" {
					if err := checkStamp(ctx, output, c.version, s.platform); err != nil {
						return err
					}
				}
				b, err := w.addFile(ctx, nodeconfig.Program{Name: name, Version: c.version}, output)
				if err != nil {
					return err
				}
				entries[i].Blobs = append(entries[i].Blobs, b)
			}
		}
		return nil
	})
}

// outputName is what go build calls a main package's program.
func outputName(pkg string) string { return path.Base(strings.TrimSuffix(pkg, "/v3")) }

func (s compiler) compile(ctx context.Context, w *workspace, goTool, out string, batch []component) error {
	dir, err := writeRecipe(w.cache, batch[0].build.recipe)
	if err != nil {
		return err
	}
	ldflags, tags := "-s -w", cmp.Or(batch[0].build.tags, "nri_no_wasm")
	if batch[0].build.cLibraries != nil {
		ldflags += " -linkmode=external -extldflags=-static"
	}
	var packages, tests []string
	for _, c := range batch {
		for _, pkg := range c.build.packages {
			// As in Kubernetes' own build, PACKAGE.test stands for the tests of a package.
			if tested, isTest := strings.CutSuffix(pkg, ".test"); isTest {
				tests = append(tests, tested)
			} else {
				packages = append(packages, pkg)
			}
		}
		for _, stamp := range c.build.stamps {
			ldflags += " -X " + stamp
		}
	}
	flags := append([]string{"-mod=readonly", "-buildvcs=false", "-tags=" + tags}, batch[0].build.gcflags(ownBuildSettings())...)
	output := []string{"-ldflags=" + ldflags, "-o", out + "/"}
	commands := [][]string{slices.Concat([]string{"build", "-v"}, flags, output, packages)}
	if tests != nil {
		// go test does not say what it compiles, so go list does the long part.
		commands = append(commands, slices.Concat([]string{"list", "-v", "-export", "-test", "-f", "{{/**/}}"}, flags, tests),
			slices.Concat([]string{"test", "-c", "-vet=off"}, flags, output, tests))
	}
	count := newCompileCount(ctx, minutesFor(batch))
	for _, args := range count.listings(flags, packages, tests) {
		if err := s.runGo(ctx, w, goTool, dir, batch[0].build, args, count.takeListed); err != nil {
			return err
		}
	}
	count.report()
	for _, args := range commands {
		if err := s.runGo(ctx, w, goTool, dir, batch[0].build, args, count.takeBuilt); err != nil {
			return err
		}
	}
	return nil
}

func (s compiler) runGo(ctx context.Context, w *workspace, goTool, dir string, b *build, args []string, onLine func(string)) error {
	cmd, err := w.tool(ctx, goTool, args...)
	if err != nil {
		return err
	}
	cgo := "0"
	if b.cLibraries != nil {
		cgo = "1"
	}
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "PWD="+dir, "CGO_ENABLED="+cgo, "GOWORK=off", "GO111MODULE=on", "GOOS="+s.platform.os, "GOARCH="+s.platform.arch)
	// Go does not read ALL_PROXY.
	proxies := proxyenv.Read(cmd.Env)
	cmd.Env = append(cmd.Env, "HTTP_PROXY="+proxies.HTTPProxy, "HTTPS_PROXY="+proxies.HTTPSProxy)
	// Compiler processes are short-lived, so trading memory for less garbage collection pays.
	if os.Getenv("GOGC") == "" {
		cmd.Env = append(cmd.Env, "GOGC=1600")
	}
	// Kubernetes' largest packages and links would take gigabytes each at that setting.
	if os.Getenv("GOMEMLIMIT") == "" {
		cmd.Env = append(cmd.Env, "GOMEMLIMIT=2GiB")
	}
	return run(cmd, onLine)
}

// minutesFor estimates a build with an empty build cache.
func minutesFor(batch []component) int {
	cpuSeconds := 0
	for _, c := range batch {
		cpuSeconds += c.build.cpuSeconds
	}
	return 2 * (1 + cpuSeconds/min(runtime.GOMAXPROCS(0), 8)/60)
}

// writeRecipe unpacks a module at a fixed path. The path ends up in the programs, whose digests should not vary.
func writeRecipe(c cache, recipe string) (string, error) {
	dir := c.path("build", recipe)
	if err := files.RemoveTree(dir); err != nil {
		return "", err
	}
	return dir, walkRecipe(recipe, func(name string, data []byte) error {
		if _, err := c.mkdir("build", recipe, path.Dir(name)); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), data, 0o644)
	})
}
