//go:build linux

package agent

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

const (
	kubeletKubeconfig = "/var/lib/kubelet/kubeconfig"
	kubeletPKIDir     = "/var/lib/kubelet/pki"
	kubeletClientFile = kubeletPKIDir + "/kubelet-client-current.pem"
	kubeletServerFile = kubeletPKIDir + "/kubelet-server-current.pem"

	// agentAPICertificate is a machine's certificate from the agent authority.
	agentAPICertificate = "agent-api"
)

func lifetime(config nodeconfig.NodeConfig) time.Duration {
	return time.Duration(config.Spec.Certificates.Lifetime)
}

// renewalCheckPeriod falls twice within the part of a certificate's life in which it is renewed.
func renewalCheckPeriod(config nodeconfig.NodeConfig) time.Duration {
	return min(max(lifetime(config)/10, time.Second), time.Hour)
}

func identities(config nodeconfig.NodeConfig, machine render.Machine) []pki.Identity {
	own := pki.Identity{
		Name: agentAPICertificate, Authority: pki.Agent, CommonName: machine.Name, Groups: []string{agentapi.WorkerGroup}, Client: true,
	}
	if config.IsMaster() {
		own.Server, own.DNSNames = true, []string{agentapi.MasterServerName}
	}
	return append(render.Identities(config, machine), own)
}

// issue returns a certificate for each identity, keeping the current ones that still serve.
func issue(roots *pki.Roots, config nodeconfig.NodeConfig, machine render.Machine, current map[string]pki.KeyPair) (map[string]pki.KeyPair, error) {
	issued := map[string]pki.KeyPair{}
	for _, id := range identities(config, machine) {
		pair, err := roots.Ensure(current[id.Name], id, time.Now(), lifetime(config))
		if err != nil {
			return nil, err
		}
		issued[id.Name] = pair
	}
	return issued, nil
}

// issueCertificates waits for the driver to send the cluster's keys, which starts a new round.
func (r *round) issueCertificates(ctx context.Context) error {
	data := r.store.get()
	if roots := data.Secrets.Roots; roots == nil || roots.Authorities[pki.Cluster].Cert != r.config.ClusterCA {
		// containerd needs no keys, and the round that has them says what may be wrong with it.
		_ = r.startContainerd(ctx)
		r.waitFor("", "the cluster's keys, which kube-up up sends")
		<-ctx.Done()
		return ctx.Err()
	}
	if err := r.dropOutdatedCertificates(); err != nil {
		return err
	}
	// Renewal restarts etcd and the API server, so masters that were made together must not renew together.
	early := time.Now().Add(time.Duration(masterIndex(r.config, r.machine.Name)) * (lifetime(r.config) / 50))
	current := maps.Clone(r.store.get().Secrets.Certificates)
	maps.DeleteFunc(current, func(_ string, pair pki.KeyPair) bool { return pair.NeedsRenewal(early) })
	issued, err := issue(data.Secrets.Roots, r.config, r.machine, current)
	if err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.Secrets.Certificates = issued })
}

// dropOutdatedCertificates forgets every certificate, the kubelet's too, when the config asks for new ones.
func (r *round) dropOutdatedCertificates() error {
	data := r.store.get()
	if data.CertificateEpoch == r.config.CertificateEpoch && data.ClusterCA == r.config.ClusterCA {
		return nil
	}
	r.kubelet.stop()
	outdated, _ := filepath.Glob(kubeletPKIDir + "/*")
	for _, path := range append(outdated, kubeletKubeconfig) {
		if err := root.Remove(path); err != nil {
			return err
		}
	}
	return r.store.change(func(data *stored) {
		data.CertificateEpoch, data.ClusterCA, data.Secrets.Certificates = r.config.CertificateEpoch, r.config.ClusterCA, nil
	})
}

func readKeyPair(path string) pki.KeyPair {
	both, _ := os.ReadFile(path)
	return pki.KeyPair{Cert: string(both), Key: string(both)}
}

func (a *agent) certificates() (list []agentapi.Certificate) {
	pairs := map[string]pki.KeyPair{"kubelet-client": readKeyPair(kubeletClientFile), "kubelet-server": readKeyPair(kubeletServerFile)}
	maps.Copy(pairs, a.store.get().Secrets.Certificates)
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if cert, err := pairs[name].Certificate(); err == nil {
			list = append(list, agentapi.Certificate{Name: name, Expires: cert.NotAfter})
		}
	}
	return list
}
