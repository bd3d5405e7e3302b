package cli

import (
	"context"
	"os/exec"
	"syscall"

	"github.com/kube-up/kube-up/internal/node/agent"
	"github.com/kube-up/kube-up/internal/node/takeover"
)

func runAgent(ctx context.Context, _ []string) error { return agent.Main(ctx) }

var takeOver = takeover.Main

// endWithParent keeps a child from outliving a kube-up that was killed.
func endWithParent(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}
