package fake

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// restartTime is how long a new agent takes to bring its machine back.
const restartTime = 3 * time.Second

// KubeUp returns a kube-up of a level. Any other is of today's.
func KubeUp(level int) cloud.Program {
	return cloud.Program{Program: nodeconfig.Program{Name: nodeconfig.Self, SHA256: fmt.Sprint("level-", level)}}
}

func levelOf(digest string) (level int) {
	if _, err := fmt.Sscanf(digest, "level-%d", &level); err != nil {
		return nodeconfig.Level
	}
	return level
}

func levelIn(config nodeconfig.NodeConfig) int {
	for _, program := range config.Programs {
		if program.Name == nodeconfig.Self {
			return levelOf(program.SHA256)
		}
	}
	return nodeconfig.Level
}

func (m *Machine) restarting() bool { return time.Since(m.Replaced) < restartTime }

// onlyFetches reports whether an Apply gives an agent what it has, with more programs.
func (m *Machine) onlyFetches(apply agentapi.Apply) bool {
	had := m.Stored.Config.Programs
	if len(apply.Config.Programs) <= len(had) {
		return false
	}
	apply.Config.Programs = apply.Config.Programs[:len(had)]
	return reflect.DeepEqual(apply, m.Stored)
}

// exec runs the commands with which a driver replaces an agent of level 0, and returns their status.
func (c *Cluster) exec(m *Machine, command []string, streams stream.IO) (int, error) {
	digest := path.Base(command[0])
	switch {
	case command[0] == "cat":
		secrets := map[string]any{"roots": m.Stored.Roots, "private": m.Stored.Private}
		return 0, json.NewEncoder(streams.Stdout).Encode(map[string]any{"config": m.Stored.Config, "secrets": secrets})
	case !slices.ContainsFunc(m.Stored.Config.Programs, func(p nodeconfig.Program) bool { return p.SHA256 == digest }):
		return 127, nil
	case levelOf(digest) == 0:
		_, err := fmt.Fprintln(streams.Stderr, "there is no internal program", command[2])
		return 2, err
	}
	for _, other := range c.Machines {
		if isMaster(other) && other.restarting() && c.crashing(other) == "" && c.memberOf(other) != nil {
			c.world.offend("the agent of %s was replaced before %s was back", m.Name, other.Name)
		}
	}
	m.Level, m.Replaced = levelOf(digest), time.Now()
	c.Replaced = append(c.Replaced, m.Name)
	c.takeMetadata(m)
	return 0, nil
}

// execStream is an agent's answer to a request for a command.
type execStream struct{ machine *Machine }

func (t transport) serveExec(request *http.Request, m *Machine) *http.Response {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_ = stream.Serve(request.Context(), far, func(ctx context.Context, exec agentapi.Exec, streams stream.IO) (status any, err error) {
			err = t.with(ctx, "Exec "+m.Name+" "+path.Base(exec.Command[len(exec.Command)-1]), func(c *Cluster) error {
				status, err = c.exec(m, exec.Command, streams)
				return err
			})
			return status, err
		})
	}()
	return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: near, Request: request}
}
