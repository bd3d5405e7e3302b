package fake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// ToAgent implements cloud.Carrier.
func (p *provider) ToAgent(machine cloud.Machine, key string) http.RoundTripper {
	return transport{p, machine.Name, func(c *Cluster, request *http.Request, body []byte) (any, error) {
		switch m := c.Machine(machine.Name); {
		case m == nil || m.State == cloud.Stopped:
			return nil, errRefused
		case m.key() != key:
			return nil, agentapi.ErrOtherKey
		case m.State == cloud.Paused || m.Hung:
			return nil, errSilent
		default:
			return c.answerAsAgent(m, request, body)
		}
	}}
}

func (c *Cluster) answerAsAgent(m *Machine, request *http.Request, body []byte) (any, error) {
	switch request.URL.Path {
	case agentapi.PathStatus:
		return c.status(m), nil
	case agentapi.PathProbe:
		if !c.serves(m) {
			return []agentapi.Problem{{Component: "kube-proxy", Message: "is not healthy"}}, nil
		}
		return nil, nil
	case agentapi.PathApply:
		return nil, c.apply(m, body)
	case agentapi.PathExec:
		return execStream{m}, nil
	case agentapi.PathShutdown:
		return c.shutDown(m, body)
	case agentapi.PathTail:
		return "the last line of " + request.FormValue("component"), nil
	case agentapi.PathLogs:
		var collected bytes.Buffer
		files := agentapi.NewFileWriter(&collected)
		err := errors.Join(files.Add("kubelet.log", strings.NewReader("the kubelet of "+m.Name+"\n")), files.Close())
		return collected.Bytes(), err
	case agentapi.PathSyncImages:
		m.Images = slices.Clone(c.Pool(config.MasterPool)[0].Images)
		return nil, nil
	}
	if isMaster(m) {
		return c.answerAsMaster(m, request, body)
	}
	return nil, fmt.Errorf("a worker has no %s", request.URL.Path)
}

func (c *Cluster) answerAsMaster(m *Machine, request *http.Request, body []byte) (any, error) {
	if m.Level == 0 && (strings.HasPrefix(request.URL.Path, agentapi.PathEtcd) || request.URL.Path == agentapi.PathLeave || request.URL.Path == agentapi.PathHold) {
		return nil, errors.New("404 page not found")
	}
	if address, ok := strings.CutPrefix(request.URL.Path, agentapi.PathEtcd+"/"); ok {
		return nil, c.removeFor(m, netip.MustParseAddr(address))
	}
	if strings.HasPrefix(request.URL.Path, agentapi.PathImages) || request.URL.Path == agentapi.PathOfferImages || request.URL.Path == agentapi.PathRemoveImages {
		return m.answerForImages(request, body)
	}
	switch request.URL.Path {
	case agentapi.PathEtcd:
		return c.describeEtcd(m), nil
	case agentapi.PathLeave:
		m.Left = true
		return nil, nil
	case agentapi.PathHold:
		return holdStream{m}, nil
	case agentapi.PathBackup:
		if !c.APIUp() || !c.serves(m) {
			return nil, errors.New("etcd has no quorum")
		}
		return c.Objects, nil
	case agentapi.PathRestore:
		revision, err := strconv.ParseInt(request.URL.Query().Get("revision"), 10, 64)
		if m.Staged == nil {
			m.Staged = map[int64][]byte{}
		}
		m.Staged[revision] = body
		return nil, err
	}
	return nil, fmt.Errorf("the agent has no %s", request.URL.Path)
}

func (c *Cluster) status(m *Machine) agentapi.Status {
	status := agentapi.Status{Level: m.Level, Booted: m.Booted, KubeletStarted: m.Booted}
	if m.Level > 0 {
		status.LacksEtcdData, status.AwaitsKeys, status.Left = lacksData(m), isMaster(m) && m.Stored.Roots == nil, m.Left
	}
	switch component := c.crashing(m); {
	case component != "":
		status.Failure = &agentapi.Problem{Component: component, Message: "keeps exiting"}
	case !m.EndsAt.IsZero():
		status.Waiting = &agentapi.Problem{Message: "is shutting down"}
	case !c.serves(m) || !c.APIUp() || m.restarting():
		status.Waiting = &agentapi.Problem{Component: "kube-apiserver", Message: "does not answer"}
	default:
		status.Applied = m.Stored.Config.Generation
	}
	return status
}

func (c *Cluster) apply(m *Machine, body []byte) error {
	var apply agentapi.Apply
	if err := json.Unmarshal(body, &apply); err != nil {
		return err
	}
	had, gets := m.Stored.Config, apply.Config
	switch {
	case gets.ClusterID != had.ClusterID || gets.Pool != had.Pool:
		return errors.New("the config is for another cluster or pool")
	case gets.Generation < had.Generation:
		return fmt.Errorf("the machine has a newer config (generation %d) than this driver's state (%d)", had.Generation, gets.Generation)
	case m.Level == 0 && m.onlyFetches(apply):
	case m.Level != nodeconfig.Level:
		c.world.offend("the agent of %s, of level %d, got a config", m.Name, m.Level)
	case gets.Generation == had.Generation && !reflect.DeepEqual(had, gets):
		c.world.offend("%s got two configs of generation %d", m.Name, gets.Generation)
	case !isMaster(m) && (apply.Roots != nil || apply.Private.Addons != nil):
		c.world.offend("the worker %s got the masters' secrets", m.Name)
	}
	if apply.RejoinEtcd {
		if c.memberOf(m) != nil {
			c.world.offend("the member on %s was told to give up its data", m.Name)
		}
		m.Etcd = Etcd{Started: true}
	}
	m.Stored, m.Left, m.EndsAt = apply, false, time.Time{}
	return nil
}
