// Package gate makes `kube-up internal after FILE PROGRAM ARGS...` wait for a file and then become the program.
//
// The pods that need a ready API server start behind it. Their containers are made while the API server starts, and
// their programs never see it unready, so none goes into back-off.
package gate

import (
	"os"
	"syscall"
	"time"
)

// Running here spares each pod the initialisation of the binary's other packages, which takes far longer.
func init() {
	if len(os.Args) < 5 || os.Args[1] != "internal" || os.Args[2] != "after" {
		return
	}
	for {
		if _, err := os.Stat(os.Args[3]); err == nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	err := syscall.Exec(os.Args[4], os.Args[4:], os.Environ())
	_, _ = os.Stderr.WriteString("kube-up: running " + os.Args[4] + ": " + err.Error() + "\n")
	os.Exit(1)
}
