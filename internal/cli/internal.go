package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/kube-up/kube-up/internal/addonmanager"
	"github.com/kube-up/kube-up/internal/base/heap"
	"github.com/kube-up/kube-up/internal/cloud/local"
	"github.com/kube-up/kube-up/internal/cloud/local/ccm"
	"github.com/kube-up/kube-up/internal/cloud/local/diskdriver"
	"github.com/kube-up/kube-up/internal/harness/testrun"
	_ "github.com/kube-up/kube-up/internal/node/gate" // Runs the internal program "after" as it is initialised.
	"github.com/kube-up/kube-up/internal/node/netpolicy"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// startTime is how long one of the other programs counts as starting.
const startTime = 20 * time.Second

// runInternal runs one of the other programs that this binary is. They are no part of the command line's contract.
func runInternal(name string, args []string) int {
	switch name {
	case "agent": // It knows when it has started.
	case "keeper", "privileged":
		heap.Usual()
	default:
		time.AfterFunc(startTime, heap.Settle)
	}
	if name == "keeper" && len(args) > 0 {
		return testrun.KeeperMain(args)
	}
	run, ok := map[string]func(context.Context, []string) error{
		"addon-manager":            addonmanager.Main,
		"agent":                    runAgent,
		"agent-level":              printLevel,
		"cloud-controller-manager": ccm.Main,
		"disk-driver":              diskdriver.NodeMain,
		"network-policy-guard":     netpolicy.Main,
		"privileged":               func(ctx context.Context, _ []string) error { return clusters().Serve(ctx) },
		"supervisor":               local.SupervisorMain,
		"take-over":                takeOver,
	}[name]
	if !ok {
		fmt.Fprintf(os.Stderr, "kube-up: there is no internal program %q\n", name)
		return exitUsage
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, args); err != nil {
		fmt.Fprintf(os.Stderr, "kube-up %s: %v\n", name, err)
		return exitFailure
	}
	return 0
}

func printLevel(context.Context, []string) error {
	_, err := fmt.Println(nodeconfig.Level)
	return err
}
