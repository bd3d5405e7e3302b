//go:build linux

package agent

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

const etcdCallTimeout = 5 * time.Second

// mainEtcd is the instance that holds all but events.
func mainEtcd() render.EtcdInstance { return render.EtcdInstances(config.Spec{})[0] }

func etcdURL(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

func (a *agent) withEtcd(endpoints []string, use func(*clientv3.Client) error) error {
	secrets := a.store.get().Secrets
	identity, err := secrets.Certificates[render.EtcdClientIdentity].TLS()
	if err != nil {
		return fmt.Errorf("this machine has no certificate for etcd: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(secrets.Roots.Authorities[pki.Etcd].Cert))
	client, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, Logger: zap.NewNop(), TLS: &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: roots},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// masterIndex is negative on a master that the cluster no longer counts.
func masterIndex(config nodeconfig.NodeConfig, name string) int {
	return slices.IndexFunc(config.Cloud.Masters, func(m nodeconfig.Master) bool { return m.Name == name })
}

// initialCluster returns NAME=PEER_URL for each master.
func initialCluster(masters []nodeconfig.Master) (members []string) {
	for _, master := range masters {
		members = append(members, master.Name+"="+etcdURL(master.Address, mainEtcd().PeerPort))
	}
	return members
}

func memberAddress(member *etcdserverpb.Member) netip.Addr {
	for _, peer := range member.PeerURLs {
		if address, err := netip.ParseAddrPort(strings.TrimPrefix(peer, "https://")); err == nil {
			return address.Addr()
		}
	}
	return netip.Addr{}
}

// emptyInstances returns the instances that etcd would start from nothing.
func emptyInstances(spec config.Spec) []render.EtcdInstance {
	return slices.DeleteFunc(render.EtcdInstances(spec), func(instance render.EtcdInstance) bool { return holdsData(instance, spec) })
}

// holdsData is true of a folder that cannot be read, since that shows no loss.
func holdsData(instance render.EtcdInstance, spec config.Spec) bool {
	if _, err := os.Stat(filepath.Join(instance.DataDir, "member/snap/db")); errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if _, logsElsewhere := flags.Parse(spec.Etcd.Args).Get("wal-dir"); logsElsewhere {
		return true
	}
	// A start that fails leaves a database but no log.
	entries, err := os.ReadDir(filepath.Join(instance.DataDir, "member/wal"))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return filepath.Ext(entry.Name()) == ".wal" })
}
