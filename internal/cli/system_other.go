//go:build !linux

package cli

import (
	"context"
	"errors"
	"os/exec"
)

func runAgent(context.Context, []string) error { return errors.New("the agent runs only on Linux") }

var takeOver = runAgent

func endWithParent(*exec.Cmd) {}
