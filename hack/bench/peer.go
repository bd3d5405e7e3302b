//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	peerTimeout = 10 * time.Minute
	// peerToken is the one in peer/kubeadm.yaml.
	peerToken = "bench0.benchmarkonly000"
)

// peer runs kubeadm. Its clock starts with the machines booted, the images imported and the pod ranges routed.
type peer struct {
	dir     string
	network *vpc.Network
	pids    []int
}

func (p *peer) sharedDir() string { return filepath.Join(p.dir, "shared") }
func (p *peer) binDir() string    { return filepath.Join(p.dir, "bin") }

func peerAddress(index int) netip.Addr { return netip.AddrFrom4([4]byte{10, 128, 0, byte(index + 2)}) }

func peerPods(index int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 64, byte(index), 0}), 24)
}

func (p *peer) measure(ctx context.Context, r round, record func(string, float64)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	// A child owns the cgroups, since the process that makes them moves into them.
	self, err := os.Executable()
	if err != nil {
		return err
	}
	machines := filepath.Join(p.dir, "machines")
	if err := os.MkdirAll(machines, 0o700); err != nil {
		return err
	}
	group, err := machine.FindGroup(machines)
	if err != nil {
		return err
	}
	defer func() {
		group, findErr := machine.FindGroup(machines)
		err = errors.Join(err, findErr, group.Remove(context.WithoutCancel(ctx)), files.RemoveTree(machines))
	}()
	argv, _ := group.Detached([]string{self, "peer", p.dir, strconv.Itoa(r.workers), strconv.FormatBool(r.idle)})
	child := exec.CommandContext(ctx, argv[0], argv[1:]...)
	child.Stderr = os.Stderr
	output, err := child.Output()
	if err != nil {
		return err
	}
	var figures map[string]float64
	err = json.Unmarshal(output, &figures)
	for what, value := range figures {
		record(what, value)
	}
	return err
}

// runPeer brings a cluster up, prints its figures, and leaves it for measure to remove.
func runPeer(args []string) error {
	ctx, p, figures := context.Background(), &peer{dir: args[0]}, map[string]float64{}
	record := func(what string, value float64) { figures[what] = value }
	workers, err := strconv.Atoi(args[1])
	if err = errors.Join(err, p.boot(ctx, workers)); err != nil {
		return err
	}
	booted, commands := usageBelow(p.pids...), ownChildrenCPU()
	if figures[upSeconds], err = stopwatch(func() error { return p.bringUp(ctx, workers) }); err != nil {
		return err
	}
	cpu := usageBelow(p.pids...).cpu.since(booted.cpu)
	cpu["the command"] = ownChildrenCPU() - commands
	cpu.record(cpuOf(upSeconds), record)
	time.Sleep(settleTime)
	if record(allMemory, usageBelow(p.pids...).memory.total()); args[2] == "true" {
		recordIdle(record, p.pids...)
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}

func (p *peer) bringUp(ctx context.Context, workers int) error {
	if err := p.kubeadm(ctx, 0, "init", "--config=/peer/kubeadm.yaml"); err != nil {
		return err
	}
	var joins errgroup.Group
	for index := 1; index <= workers; index++ {
		joins.Go(func() error {
			return p.kubeadm(ctx, index, "join", peerAddress(0).String()+":6443", "--token="+peerToken,
				"--discovery-token-unsafe-skip-ca-verification", "--skip-phases=preflight")
		})
	}
	if err := joins.Wait(); err != nil {
		return err
	}
	return p.awaitUsable(ctx)
}

func (p *peer) boot(ctx context.Context, workers int) error {
	group, err := machine.EnterGroup(filepath.Join(p.dir, "machines"))
	if err != nil {
		return err
	}
	namespace, err := vpc.NewNamespace()
	if err != nil {
		return err
	}
	if p.network, err = vpc.Open(namespace, peerAddress(-1)); err != nil {
		return err
	}
	p.pids = make([]int, workers+1)
	var routes []vpc.Route
	var boots errgroup.Group
	for index := range p.pids {
		routes = append(routes, vpc.Route{Destination: peerPods(index), Via: []netip.Addr{peerAddress(index)}})
		boots.Go(func() error { return p.bootMachine(ctx, group, index) })
	}
	return errors.Join(boots.Wait(), p.network.SetRoutes(routes))
}

func (p *peer) bootMachine(ctx context.Context, group machine.Group, index int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	name := "peer-" + strconv.Itoa(index)
	config := machine.Config{
		Name: name, Dir: machine.Dir(filepath.Join(p.dir, "machines", name)), MachineID: fmt.Sprintf("%032x", index+1),
		Address: peerAddress(index), Nameserver: p.network.Gateway, Init: []string{self, "internal", "machine-init"},
		Mounts:  []machine.Mount{{Host: p.sharedDir(), Machine: "/peer", ReadOnly: true}, {Host: p.binDir(), Machine: nodeconfig.BinDir, ReadOnly: true}},
		Command: []string{"/bin/bash", "/peer/node.sh", peerPods(index).String(), "pause", "kube-proxy", "coredns"},
	}
	if index == 0 {
		config.Command = append(config.Command, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
	}
	init, err := machine.Boot(ctx, config, group, p.network.File, func(pid int) error { return p.network.Attach(pid, config.Address) })
	if err != nil {
		return err
	}
	p.pids[index] = init.PID
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		if !init.Running() {
			console, _ := config.Dir.Console()
			return false, fmt.Errorf("%s has stopped:\n%s", name, console)
		}
		_, err := os.Stat(filepath.Join(config.Dir.Disk(), "ready"))
		return err == nil, nil
	})
}

func (p *peer) kubeadm(ctx context.Context, index int, args ...string) error {
	enter := []string{"--target=" + strconv.Itoa(p.pids[index]), "--all", "--root", "--wd", "/usr/bin/env", "PATH=" + nodeconfig.BinDir + ":/usr/sbin:/usr/bin", "kubeadm"}
	if output, err := exec.CommandContext(ctx, "nsenter", append(enter, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("kubeadm %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// awaitUsable asks less of the peer than kube-up asks of itself: ready Nodes, the default service account, and ready
// pods of kube-proxy and CoreDNS.
func (p *peer) awaitUsable(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", fmt.Sprintf("/proc/%d/root/etc/kubernetes/admin.conf", p.pids[0]))
	if err != nil {
		return err
	}
	config.QPS = -1
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		return p.network.Dial(ctx, network, netip.MustParseAddrPort(address))
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, done := range []func() bool{
		func() bool {
			nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			return err == nil && len(slices.DeleteFunc(nodes.Items, isNotReady)) == len(p.pids)
		},
		func() bool {
			_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
			return err == nil
		},
		func() bool {
			proxies, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "kube-proxy", metav1.GetOptions{})
			return err == nil && int(proxies.Status.NumberReady) == len(p.pids)
		},
		func() bool {
			dns, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
			return err == nil && dns.Status.ReadyReplicas > 0
		},
	} {
		if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
			return err
		}
	}
	return nil
}

func isNotReady(node corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}
