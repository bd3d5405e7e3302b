// Command check-images asks a registry whether it has each image of internal/base/published, for the listed
// architectures. It sends no credentials, and downloads no layer.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/published"
)

func main() {
	address := flag.String("registry", "https://"+published.Registry, "the URL of the registry, or of a mirror")
	if flag.Parse(); flag.NArg() > 0 || !strings.Contains(*address, "://") {
		flag.Usage()
		os.Exit(2)
	}
	if failed := check(os.Stdout, registry(strings.TrimSuffix(*address, "/")), published.Images()); failed > 0 {
		fmt.Fprintf(os.Stderr, "check-images: %d of the images in internal/base/published are not confirmed\n", failed)
		os.Exit(1)
	}
}

// check prints a line for each image, and counts those that fail.
func check(out io.Writer, from registry, images []published.Image) (failed int) {
	for _, image := range images {
		found, err := from.architectures(image)
		missing := slices.DeleteFunc(slices.Clone(image.Architectures), func(arch string) bool { return slices.Contains(found, arch) })
		if err == nil && len(missing) > 0 {
			err = fmt.Errorf("not published for %s", strings.Join(missing, " or "))
		}
		if err != nil {
			failed++
			_, _ = fmt.Fprintf(out, "FAIL %s: %v\n", image, err)
		} else {
			_, _ = fmt.Fprintf(out, "ok   %s: %s\n", image, strings.Join(found, " "))
		}
	}
	return failed
}
