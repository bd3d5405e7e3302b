//go:build linux

package agent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/node/image"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// round is one pass that brings the machine to its stored config.
type round struct {
	*agent
	config nodeconfig.NodeConfig
	output render.Output
	// api is set once a master's API server answers.
	api *controlPlane
}

func (r *round) network() nodeconfig.Network { return nodeconfig.Network(r.config.Spec.Network) }

// roundStep is a step of a round, and the component whose log explains it.
type roundStep struct {
	name, component string
	run             func(context.Context) error
}

func (r *round) steps() []roundStep {
	self := configurationLog(r.config)
	programs := roundStep{"install programs", self, func(ctx context.Context) error { return installPrograms(ctx, r.config) }}
	containerd := roundStep{"start containerd", "containerd", r.startContainerd}
	baseImage := roundStep{"import the base image", "containerd", r.importBaseImage}
	kubelet := roundStep{"start kubelet", "kubelet", r.startKubelet}
	images := roundStep{"copy loaded images", self, r.copyImages}
	if r.config.IsMaster() {
		return []roundStep{
			programs,
			{"issue certificates", self, r.issueCertificates},
			{"prepare etcd", self, r.prepareEtcd},
			containerd,
			// The kubelet takes longer to reach its first pod than the image does to import.
			kubelet,
			baseImage,
			{"wait for etcd", "etcd", r.awaitEtcd},
			{"wait for the API server to answer", "kube-apiserver", r.awaitAPIServer},
			{"open the cluster to workers", self, r.openCluster},
			{"wait for the API server to be ready", "kube-apiserver", r.startControllers},
			{images.name, self, r.inheritImages},
		}
	}
	return []roundStep{programs, containerd, baseImage, {"join", self, r.join}, images, {"wait for a turn to start", self, r.awaitTurn}, kubelet}
}

func (a *agent) converge(ctx context.Context) error {
	r := &round{agent: a, config: a.store.get().Config}
	if s := a.currentShutdown(); s != nil {
		return a.awaitPowerOff(ctx, s)
	}
	if a.leaving.Load() {
		return r.leave(ctx)
	}
	for _, step := range r.steps() {
		if err := a.step(ctx, step.name, step.component, step.run); err != nil {
			return err
		}
	}
	a.converged = time.Now()
	a.update(func(status *agentapi.Status) {
		status.Applied, status.Waiting, a.lastError = r.config.Generation, nil, nil
		status.AddonRevision = addonRevision(r.output)
	})
	return nil
}

func (r *round) render() (err error) {
	data := r.store.get()
	machine := r.machine
	machine.FoundEtcd, machine.JoinEtcd = data.FoundEtcd, data.JoinEtcd
	r.output, err = render.Render(render.Input{Config: r.config, Machine: machine, Secrets: data.Secrets})
	return err
}

func (r *round) startContainerd(ctx context.Context) error {
	if err := r.render(); err != nil {
		return err
	}
	if err := errors.Join(putFiles(r.output, render.Boot), r.configureTools(), r.offerPlugins()); err != nil {
		return err
	}
	if r.config.IsMaster() && !r.kubelet.running() {
		if err := r.recallPodRange(); err != nil {
			return err
		}
	}
	r.containerd.ensure(ctx, r.output.Containerd)
	rules, err := newFirewall(r.config, metadataHost())
	if err != nil {
		return err
	}
	if err := errors.Join(setSysctls(r.config), rules.apply(ctx)); err != nil {
		return err
	}
	// The longer it takes, the more machines share the processors that these tries use.
	began := time.Now()
	pace := func(error) time.Duration { return min(10*time.Millisecond+time.Since(began)/10, time.Second) }
	return retryPaced(ctx, pace, r.because("containerd", "waiting for its socket"), func() error {
		return canDial(ctx, "unix", nodeconfig.ContainerdSocket)
	})
}

func (r *round) importBaseImage(ctx context.Context) error {
	var paths []string
	for _, p := range r.config.Programs {
		// These never run in a pod, and would bring the C library into the image.
		if p.Name != "kubelet" && p.Name != "runc" && !strings.Contains(p.Name, ".so") {
			paths = append(paths, program(p.Name))
		}
	}
	var archive bytes.Buffer
	if err := image.Base(&archive, paths); err != nil {
		return err
	}
	digest := sha256.Sum256(archive.Bytes())
	if r.baseImage == string(digest[:]) {
		return nil
	}
	if err := importImage(ctx, &archive, r.machine); err != nil {
		return err
	}
	r.baseImage = string(digest[:])
	return nil
}

func (r *round) startKubelet(ctx context.Context) error {
	if err := r.render(); err != nil {
		return err
	}
	if !r.config.IsMaster() && !r.kubelet.running() {
		if err := r.reportReboot(ctx); err != nil {
			return err
		}
	}
	earlier := r.watchedPods()
	if err := r.watchStaticPods(); err != nil {
		return err
	}
	if !r.kubelet.runs(r.output.Kubelet) || r.kubeletMayBeStuck(earlier) || r.etcdChanges(earlier) || r.selfChanges() {
		r.kubelet.stop()
		if err := r.stopReplacedPods(earlier); err != nil {
			return err
		}
	}
	if err := errors.Join(r.replaceFiles(r.output), putFiles(r.output, render.Boot), putFiles(r.output, render.Joined)); err != nil {
		return err
	}
	r.containerd.ensure(ctx, r.output.Containerd)
	r.kubelet.ensure(ctx, r.output.Kubelet)
	return nil
}

func canDial(ctx context.Context, network, address string) error {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}
