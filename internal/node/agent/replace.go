//go:build linux

package agent

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// PID 1 must exec on its main thread. On another it would look for a moment, to the supervisor, as if it were exiting.
func init() {
	if os.Getpid() == 1 {
		runtime.LockOSThread()
	}
}

// successor is why an agent stops when another program is to take its place.
type successor struct{ path string }

func (s successor) Error() string { return "handing over to " + s.path }

// handleReplace fetches a kube-up and hands over to it. The config stays as it is.
func (a *agent) handleReplace(w http.ResponseWriter, r *http.Request) (any, error) {
	next, err := decode[nodeconfig.Program](w, r, maxRequestSize)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(nodeconfig.ProgramDir, next.SHA256)
	if !exists(path) {
		if err := download(r.Context(), a.store.get().Config.Cloud.ProgramsURL, next); err != nil {
			return nil, err
		}
	}
	// A program that cannot run would take a local machine down with it.
	output, err := run(r.Context(), nil, path, "internal", "agent-level")
	if err != nil {
		return nil, fmt.Errorf("the new agent does not run: %w", err)
	}
	if level, _ := strconv.Atoi(strings.TrimSpace(string(output))); level < nodeconfig.Level {
		return nil, fmt.Errorf("the new agent has level %d, below this one's %d", level, nodeconfig.Level)
	}
	a.stop(successor{path})
	return nil, nil
}

// exec returns only with an error. The held descriptors stay open.
func (s successor) exec(held []int) (err error) {
	log.Print(s)
	for _, fd := range held {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
	}
	for _, path := range []string{s.path, "/proc/self/exe"} {
		err = errors.Join(err, syscall.Exec(path, []string{path, "internal", "agent"}, os.Environ()))
		log.Printf("running %s: %v", path, err)
	}
	return err
}
