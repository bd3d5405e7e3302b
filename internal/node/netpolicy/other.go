//go:build !linux

package netpolicy

import (
	"context"
	"errors"
)

// Main reports that only Linux can enforce network policies.
func Main(context.Context, []string) error { return errors.New("network policies need Linux") }
