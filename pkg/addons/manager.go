package addons

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/addonmanager"
)

// Manager keeps a folder of manifests installed in a cluster. A cluster has one inventory, so all its managers
// must be given the same content; one of them acts at a time. Clusters that kube-up made run one on each master.
type Manager struct {
	Config *rest.Config
	// Dir holds one addon in each top-level file or folder.
	Dir string
	// Identity tells managers apart. It defaults to one per host.
	Identity string
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// Run applies, repairs and prunes until the context ends. Failures of addons show in ReadStatus, not here.
func (m Manager) Run(ctx context.Context) error {
	if m.Config == nil || m.Dir == "" {
		return errors.New("addons.Manager needs a Config and a Dir")
	}
	return addonmanager.Run(ctx, m.Config, m.Dir, m.Identity, cmp.Or(m.Log, slog.Default()))
}

// Status is the health of a cluster's Addons. Its Revision is the content of the folder's .revision file, and is
// empty while the folder is being rewritten.
type Status = addonmanager.Status

// AddonStatus is the health of one addon:
//   - Name starts with "user/" for users' addons.
//   - Healthy means that all objects are applied, and that their workloads and APIs are available.
//   - Message says what has failed, or what the addon is waiting for.
//   - Rejected means that the API server keeps calling one of its objects invalid, so it is no use to wait.
type AddonStatus = addonmanager.AddonStatus

// ReadStatus returns what the cluster's manager last published. Until there is any, the error is the API's NotFound.
func ReadStatus(ctx context.Context, client kubernetes.Interface) (Status, error) {
	var status Status
	published, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, addonmanager.StatusName, metav1.GetOptions{})
	if err == nil {
		err = json.Unmarshal([]byte(published.Data[addonmanager.StatusKey]), &status)
	}
	if err != nil {
		return Status{}, fmt.Errorf("read the addon manager's status: %w", err)
	}
	return status, nil
}
