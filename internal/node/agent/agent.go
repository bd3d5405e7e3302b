//go:build linux

// Package agent runs on every machine: it renders the machine's files, supervises containerd and the kubelet,
// joins the cluster and serves the agent API.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kube-up/kube-up/internal/base/heap"
	"github.com/kube-up/kube-up/internal/base/patience"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	retryDelay = time.Second
	maxEvents  = 200
)

type agent struct {
	machine render.Machine
	// aliasRange is set in a cluster with IP aliases.
	aliasRange netip.Prefix
	booted     time.Time
	store      *store
	stop       context.CancelCauseFunc
	// changed wakes the main loop when the store holds something new to apply.
	changed             chan struct{}
	containerd, kubelet *daemon
	images              *imageStore
	kubeletProgram      string
	selfProgram         string
	baseImage           string
	// converged is when the last whole round ended.
	converged time.Time
	// controlPlane is set once this master can admit workers.
	controlPlane *latch[*controlPlane]
	turns        turns
	// leaving is set from a driver's request that this master leave until the next config.
	leaving atomic.Bool
	hold    hold
	// denial is set while the cloud denies this master's calls.
	denial atomic.Pointer[agentapi.Problem]
	// These limit a call to another master's agent, and the check of etcd's quorum.
	masterLimit, quorumLimit patience.Limit

	mu     sync.Mutex
	status agentapi.Status
	pods   []staticPod
	// lastError outlasts the early steps of the next try, so that the driver sees it.
	lastError *agentapi.Problem
	// shutdown is set from a driver's request to end the pods until the next config.
	shutdown *shutdown
}

// Main runs the agent until the context ends, or another takes its place.
func Main(ctx context.Context) error {
	booted := bootTime()
	var held []int
	if os.Getpid() == 1 {
		held = becomeInit()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	instance, err := readInstance(ctx)
	if err != nil {
		return fmt.Errorf("reading instance metadata: %w", err)
	}
	if err := logToFile(instance.config); err != nil {
		return err
	}
	store, err := openStore(nodeconfig.AgentDir, instance.config)
	if err != nil {
		return err
	}
	a := &agent{
		machine:      observeMachine(instance),
		aliasRange:   instance.aliasRange,
		booted:       booted,
		store:        store,
		stop:         stop,
		changed:      make(chan struct{}, 1),
		containerd:   &daemon{},
		kubelet:      &daemon{},
		images:       newImageStore(instance.config),
		controlPlane: newLatch[*controlPlane](),
		status:       agentapi.Status{Level: nodeconfig.Level, Booted: booted},
	}
	a.turns = newTurns(a.machine.CPUs)
	ctx = progress.WithListener(ctx, a.record)
	if err := forgetLastBoot(root, store.get().Written); err != nil {
		log.Print(err)
	}
	// An earlier agent of this boot may have ended during a hold.
	signalControllers(syscall.SIGCONT)
	a.adoptStaticPods()
	if err := a.serve(ctx); err != nil {
		return err
	}
	go a.rotateLogs(ctx)
	a.run(ctx)
	a.kubelet.stop()
	next, replaced := errors.AsType[successor](context.Cause(ctx))
	// The machine ends with its PID 1, which a host that shuts down tells to go.
	if !replaced && os.Getpid() == 1 && a.containerd.running() {
		a.shutDownAlone(context.WithoutCancel(ctx))
	}
	a.containerd.stop()
	if replaced {
		return next.exec(held)
	}
	return nil
}

// configurationLog is the agent's own log, under the name that the legacy scripts gave theirs.
func configurationLog(config nodeconfig.NodeConfig) string {
	if config.IsMaster() {
		return "kube-master-configuration"
	}
	return "kube-node-configuration"
}

// logDir is a variable for the tests.
var logDir = nodeconfig.LogDir

func logPath(component string) string { return filepath.Join(logDir, component+".log") }

func openLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
}

func logToFile(config nodeconfig.NodeConfig) error {
	file, err := openLog(logPath(configurationLog(config)))
	if err != nil {
		return err
	}
	log.SetOutput(io.MultiWriter(file, os.Stderr))
	log.SetFlags(log.LstdFlags | log.Lmicroseconds | log.LUTC)
	return nil
}

// run applies the stored config again whenever it changes, fails, or holds a certificate to renew.
func (a *agent) run(ctx context.Context) {
	for ctx.Err() == nil {
		round, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			a.runRound(round)
		}()
		select {
		case <-a.changed:
		case <-done:
		}
		cancel()
		<-done
	}
}

func (a *agent) runRound(ctx context.Context) {
	if err := a.converge(ctx); err == nil {
		heap.Settle()
		a.rest(ctx, renewalCheckPeriod(a.store.get().Config))
	} else if ctx.Err() == nil {
		log.Print(err)
		sleep(ctx, retryDelay)
	}
}

// rest ends early if etcd loses its data, so that the next round keeps the kubelet from restarting it empty.
func (a *agent) rest(ctx context.Context, period time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	for ctx.Err() == nil && !a.lacksEtcdData() {
		sleep(ctx, time.Second)
	}
}

func (a *agent) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// step runs one step of a round, and shows it as what the machine waits for. The component's log says why.
func (a *agent) step(ctx context.Context, name, component string, run func(context.Context) error) error {
	a.waitFor(component, name)
	err := progress.Step(ctx, name, run)
	if err != nil && !errors.Is(err, context.Canceled) {
		err = fmt.Errorf("%s: %w", name, err)
		a.update(func(status *agentapi.Status) {
			status.Waiting = &agentapi.Problem{Component: component, Message: err.Error()}
			a.lastError = status.Waiting
		})
	}
	return err
}

func (a *agent) waitFor(component, message string) {
	a.update(func(status *agentapi.Status) {
		status.Waiting = &agentapi.Problem{Component: component, Message: message}
	})
}

func (a *agent) update(change func(*agentapi.Status)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.status)
}

func (a *agent) record(event progress.Event) {
	event.Machine = a.machine.Name
	if event.Kind == progress.Started || event.Kind == progress.Waiting {
		log.Printf("%s %s", event.Step, event.Message)
	}
	a.update(func(status *agentapi.Status) {
		status.Events = append(status.Events[max(0, len(status.Events)-maxEvents):], event)
	})
}

// because shows an error as the reason why a component is waited for.
func (a *agent) because(component, what string) func(error) {
	return func(err error) {
		log.Printf("%s: %v", what, err)
		a.waitFor(component, fmt.Sprintf("%s: %v", what, err))
	}
}
