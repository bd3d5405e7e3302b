//go:build linux

package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/kube-up/kube-up/internal/base/patience"
	"github.com/kube-up/kube-up/internal/render"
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

// isLaterMaster reports whether this master was added to a running cluster.
func (r *round) isLaterMaster() bool { return r.masterIndex() >= r.config.Founders }

func (r *round) masterIndex() int {
	return slices.IndexFunc(r.config.Cloud.Masters, func(m nodeconfig.Master) bool { return m.Name == r.machine.Name })
}

// withFounders calls each etcd through the masters that started it.
func (r *round) withFounders(ctx context.Context, use func(ctx context.Context, client *clientv3.Client, peerURL string) error) error {
	var limit patience.Limit
	for _, instance := range render.EtcdInstances(r.config.Spec) {
		var endpoints []string
		for _, master := range r.config.Cloud.Masters[:r.config.Founders] {
			endpoints = append(endpoints, etcdURL(master.Address, instance.ClientPort))
		}
		err := r.withEtcd(endpoints, func(client *clientv3.Client) error {
			return retry(ctx, 200*time.Millisecond, r.because("etcd", "joining the other members"), func() error {
				ctx, cancel := limit.Attempt(ctx, etcdCallTimeout)
				defer cancel()
				return use(ctx, client, etcdURL(r.machine.Address, instance.PeerPort))
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// prepareEtcd takes up a staged restore, or adds a later master as a learner, which cannot cost the quorum.
func (r *round) prepareEtcd(ctx context.Context) error {
	if staged := stagedRestoreDir(r.config.RestoreRevision); exists(staged) && !r.kubelet.running() {
		return takeUpRestore(staged, r.config.Spec.Etcd)
	}
	if !r.isLaterMaster() || r.store.get().JoinEtcd != nil || exists(filepath.Join(mainEtcd().DataDir, "member")) {
		return nil
	}
	var members []string
	err := r.withFounders(ctx, func(ctx context.Context, client *clientv3.Client, peerURL string) error {
		peers, err := addLearner(ctx, client, peerURL)
		if members == nil && err == nil {
			members = r.initialCluster(peers)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.JoinEtcd = members })
}

// addLearner returns the peer URLs of all members.
func addLearner(ctx context.Context, client *clientv3.Client, peerURL string) (peers []string, err error) {
	list, err := client.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range list.Members {
		peers = append(peers, member.PeerURLs...)
	}
	if slices.Contains(peers, peerURL) {
		return peers, nil
	}
	_, err = client.MemberAddAsLearner(ctx, []string{peerURL})
	return append(peers, peerURL), err
}

// initialCluster returns NAME=URL for each master among the peers, or for all if peers is nil.
func (a *agent) initialCluster(peers []string) (members []string) {
	for _, master := range a.store.get().Config.Cloud.Masters {
		if peerURL := etcdURL(master.Address, mainEtcd().PeerPort); peers == nil || slices.Contains(peers, peerURL) {
			members = append(members, master.Name+"="+peerURL)
		}
	}
	return members
}

func (r *round) awaitEtcd(ctx context.Context) error {
	err := retry(ctx, apiPollInterval, r.because("etcd", "not listening"), func() error {
		return canDial(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(mainEtcd().ClientPort)))
	})
	if err != nil || !r.isLaterMaster() || r.store.get().JoinEtcd == nil || r.store.get().EtcdVoter {
		return err
	}
	if err := r.withFounders(ctx, promoteLearner); err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.EtcdVoter = true })
}

func promoteLearner(ctx context.Context, client *clientv3.Client, peerURL string) error {
	list, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	for _, member := range list.Members {
		if member.IsLearner && slices.Contains(member.PeerURLs, peerURL) {
			_, err = client.MemberPromote(ctx, member.ID)
		}
	}
	return err
}

func (a *agent) backup(ctx context.Context, to io.Writer) error {
	address := "127.0.0.1:" + strconv.Itoa(int(mainEtcd().ClientPort))
	if err := canDial(ctx, "tcp", address); err != nil {
		return fmt.Errorf("etcd is not running: %w", err)
	}
	return a.withEtcd([]string{"https://" + address}, func(client *clientv3.Client) error {
		// A member that is cut off or behind would give a snapshot without the latest writes.
		checkCtx, cancel := a.quorumLimit.Attempt(ctx, 4*etcdCallTimeout)
		defer cancel()
		if _, err := client.Get(checkCtx, "/"); err != nil {
			return fmt.Errorf("etcd has no quorum: %w", err)
		}
		snapshot, err := client.SnapshotWithVersion(ctx)
		if err != nil {
			return err
		}
		defer snapshot.Snapshot.Close()
		_, err = io.Copy(to, snapshot.Snapshot)
		return err
	})
}

func stagedRestoreDir(revision int64) string {
	return filepath.Join(nodeconfig.EtcdDir, "restore-"+strconv.FormatInt(revision, 10))
}

// stageRestore unpacks a snapshot beside etcd's data, moved forward to the given revision so that watchers resync.
func (a *agent) stageRestore(ctx context.Context, revision int64, snapshot io.Reader) error {
	// A machine that has just booted may not have etcdutl yet.
	if err := installPrograms(ctx, a.store.get().Config); err != nil {
		return err
	}
	work := filepath.Join(nodeconfig.EtcdDir, "staging")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	file, err := os.Create(filepath.Join(work, "snapshot.db"))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, snapshot)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	output, err := run(ctx, nil, program("etcdutl"), "snapshot", "status", file.Name(), "--write-out=json")
	if err != nil {
		return err
	}
	var status struct{ Revision int64 }
	if err := json.Unmarshal(output, &status); err != nil {
		return err
	}
	restored := filepath.Join(work, "data")
	_, err = run(ctx, nil, program("etcdutl"), "snapshot", "restore", file.Name(), "--data-dir="+restored,
		"--name="+a.machine.Name,
		"--initial-advertise-peer-urls="+etcdURL(a.machine.Address, mainEtcd().PeerPort),
		"--initial-cluster="+strings.Join(a.initialCluster(nil), ","),
		"--initial-cluster-token=restore-"+strconv.FormatInt(revision, 10),
		"--bump-revision="+strconv.FormatInt(max(revision-status.Revision, 1), 10), "--mark-compacted")
	if err != nil {
		return err
	}
	// Interrupted restores leave their copies, of which only a decided one can still be taken up.
	abandoned, _ := filepath.Glob(filepath.Join(nodeconfig.EtcdDir, "restore-*"))
	for _, dir := range abandoned {
		if dir != stagedRestoreDir(a.store.get().Config.RestoreRevision) {
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
	}
	return os.Rename(restored, stagedRestoreDir(revision))
}

// takeUpRestore puts staged data in etcd's place, and keeps what it replaces until the next restore.
func takeUpRestore(staged string, etcd config.Etcd) error {
	err := filepath.WalkDir(staged, func(path string, _ os.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, int(etcd.User), int(etcd.Group)))
	})
	if err != nil {
		return err
	}
	if replaced := filepath.Join(nodeconfig.EtcdDir, "before-restore"); exists(mainEtcd().DataDir) {
		if err := errors.Join(os.RemoveAll(replaced), os.Rename(mainEtcd().DataDir, replaced)); err != nil {
			return err
		}
	}
	return os.Rename(staged, mainEtcd().DataDir)
}
