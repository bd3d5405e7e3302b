package components

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// checkCTools says what the host lacks for a build that links C libraries.
func checkCTools(ctx context.Context, b *build, target platform) error {
	if target != host() {
		return fmt.Errorf("it has parts in C, which are not compiled for %s on %s", target, host())
	}
	_, err := exec.LookPath("gcc")
	if err == nil {
		err = exec.CommandContext(ctx, "pkg-config", append([]string{"--exists"}, b.cLibraries...)...).Run() //nolint:gosec // The names are the catalogue's.
	}
	if err != nil {
		return fmt.Errorf("compiling it needs gcc, pkg-config and the development files of %s", strings.Join(b.cLibraries, ", "))
	}
	return nil
}
