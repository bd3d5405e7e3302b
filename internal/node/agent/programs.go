//go:build linux

package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const parallelDownloads = 4

func program(name string) string { return filepath.Join(nodeconfig.BinDir, name) }

// installPrograms downloads the programs that the machine lacks, and then links their names to them.
func installPrograms(ctx context.Context, config nodeconfig.NodeConfig) error {
	for _, dir := range []string{nodeconfig.BinDir, nodeconfig.ProgramDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, p := range config.Programs {
		if !exists(filepath.Join(nodeconfig.ProgramDir, p.SHA256)) {
			group.Go(func() error { return download(ctx, config.Cloud.ProgramsURL, p) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, p := range config.Programs {
		target := filepath.Join(nodeconfig.ProgramDir, p.SHA256)
		if current, _ := os.Readlink(program(p.Name)); current != target {
			if err := renameio.Symlink(target, program(p.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func download(ctx context.Context, baseURL string, p nodeconfig.Program) error {
	if baseURL == "" {
		return fmt.Errorf("%s is missing from %s", p.Name, nodeconfig.ProgramDir)
	}
	token, err := accessToken(ctx)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/"+p.SHA256, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := fetch(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return files.WriteWith(filepath.Join(nodeconfig.ProgramDir, p.SHA256), 0o755, func(file io.Writer) error {
		digest, err := copyHashed(file, response.Body)
		if err == nil && digest != p.SHA256 {
			return fmt.Errorf("%s arrived with SHA-256 %s, not %s", p.Name, digest, p.SHA256)
		}
		return err
	})
}

func copyHashed(to io.Writer, from io.Reader) (digest string, err error) {
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(to, hash), from)
	return hex.EncodeToString(hash.Sum(nil)), err
}
