package agentapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// ErrIrreplaceable means that asking an agent again to make way is no use.
var ErrIrreplaceable = errors.New("its agent cannot be replaced")

// Replace asks an agent of the given level to make way for another kube-up, and changes none of its settings.
// The agent may end before it answers, so the caller repeats this until Status reports the new level.
func (c *Client) Replace(ctx context.Context, level int, next nodeconfig.Program) error {
	if level > 0 {
		return discard(c.post(ctx, PathReplace, next))
	}
	const unknownProgram, notFound = 2, 127
	var output bytes.Buffer
	takeOver := Exec{Command: []string{path.Join(nodeconfig.ProgramDir, next.SHA256), "internal", "take-over"}}
	switch status, err := c.Exec(ctx, takeOver, stream.IO{Stderr: &output}); {
	case err != nil || status == 0 || status > notFound:
		return err
	case status == notFound:
		return c.fetch(ctx, next)
	case status == unknownProgram:
		return fmt.Errorf("%w: the kube-up for the machines is as old as it: give KUBE_UP_AGENT one of this driver's release", ErrIrreplaceable)
	}
	return fmt.Errorf("%w: %s", ErrIrreplaceable, bytes.TrimSpace(output.Bytes()))
}

// fetch has an agent of level 0 download a program, by giving it its own config with that program added. The
// driver's config may hold settings that it would get wrong.
func (c *Client) fetch(ctx context.Context, program nodeconfig.Program) error {
	var output bytes.Buffer
	if _, err := c.Exec(ctx, Exec{Command: []string{"cat", path.Join(nodeconfig.AgentDir, "agent.json")}}, stream.IO{Stdout: &output}); err != nil {
		return err
	}
	var store struct {
		Config nodeconfig.NodeConfig
		// The store's names for the keys and the secret settings are Apply's.
		Secrets Apply
	}
	if err := json.Unmarshal(output.Bytes(), &store); err != nil {
		return fmt.Errorf("reading the agent's store: %w", err)
	}
	// Under its own name it would restart the pods that run kube-up.
	program.Name += "-next"
	if slices.Contains(store.Config.Programs, program) {
		return nil
	}
	apply := store.Secrets
	apply.Config = store.Config
	apply.Config.Programs = append(slices.DeleteFunc(store.Config.Programs, func(p nodeconfig.Program) bool { return p.Name == program.Name }), program)
	return c.Apply(ctx, apply)
}
