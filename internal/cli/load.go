package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-up/kube-up/internal/base/terminal"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/parse/userfile"
)

func (a *app) loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load {ARCHIVE | IMAGE | -}...",
		Short: "Make images available on every node",
		Long: "Make images available on every node, also those added later. An argument is an OCI or docker save archive,\n" +
			"the name of an image that Docker or Podman has, or - for standard input.",
		Example: "  kube-up load app.tar\n  kube-up load app:dev\n  docker save app:dev | kube-up load -",
		RunE: a.onCluster(func(ctx context.Context, c *driver.Cluster, sources []string) error {
			if len(sources) == 0 {
				if terminal.Is(os.Stdin) {
					return usagef("name an archive or an image, or pipe an archive in")
				}
				sources = []string{"-"}
			}
			if err := a.checkArchives(sources); err != nil {
				return err
			}
			for _, source := range sources {
				if !isFile(source) && source != "-" && (imageEngine() == "" || looksLikePath(source)) {
					return usagef("%s is not a file, or an image that docker or podman on PATH could save", source)
				}
			}
			if a.timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, a.timeout, driver.TimeoutError(a.timeout))
				defer cancel()
			}
			for _, source := range sources {
				images, err := a.loadFrom(ctx, c, source)
				if err != nil {
					return fmt.Errorf("%s: %w", source, err)
				}
				a.printf("%s\n", strings.Join(images, "\n"))
			}
			return nil
		}),
	}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func looksLikePath(source string) bool {
	return strings.ContainsAny(source[:min(len(source), 1)], "./~") || strings.HasSuffix(source, ".tar") || strings.HasSuffix(source, "gz")
}

func imageEngine() string {
	for _, name := range []string{"docker", "podman"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func (a *app) loadFrom(ctx context.Context, c *driver.Cluster, source string) ([]string, error) {
	if userfile.IsStream(source) {
		pipe := userfile.Open(ctx, source, a.stdin)
		defer pipe.Close()
		return c.Load(ctx, pipe)
	}
	if isFile(source) {
		file, err := os.Open(source)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return c.Load(ctx, file)
	}
	archive, feed := io.Pipe()
	defer archive.Close()
	save := exec.CommandContext(ctx, imageEngine(), "save", "--", source)
	var stderr strings.Builder
	save.Stdout, save.Stderr = feed, &stderr
	go func() {
		err := save.Run()
		if err != nil {
			err = errors.New("it is not a file, and saving it as an image failed: " + cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
		}
		_ = feed.CloseWithError(err)
	}()
	return c.Load(ctx, archive)
}
