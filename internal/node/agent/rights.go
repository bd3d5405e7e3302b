//go:build linux

package agent

import (
	"context"
	"errors"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// rightsInterval is short, so that a role which was granted since is seen before the next up gives up.
const rightsInterval = 3 * time.Second

// awaitRights reports a failure for as long as the cloud denies this master's calls. Workers would wait for ever.
func (a *agent) awaitRights(ctx context.Context, directory cloud.Directory) {
	_ = retry(ctx, rightsInterval, logError, func() error {
		_, err := directory.Machine(ctx, a.machine.Name)
		if !errors.Is(err, cloud.ErrDenied) {
			a.denial.Store(nil)
			return nil
		}
		a.denial.Store(&agentapi.Problem{Message: err.Error()})
		return err
	})
}
