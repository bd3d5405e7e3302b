// Package ccm is the cloud-controller-manager of the local cloud.
//
// It runs the node, node lifecycle, route and service controllers of k8s.io/cloud-provider, and four of its own, for
// nodes' pod ranges, folder volumes, disks and NodePorts. Those always act under the identity of --kubeconfig, whatever
// --use-service-account-credentials says.
package ccm

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	apiserveroptions "k8s.io/apiserver/pkg/server/options"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	nodecontroller "k8s.io/cloud-provider/controllers/node"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	managerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/kube-up/kube-up/internal/cloud/local/cloudapi"
)

const (
	ipamController        = "node-ipam-controller"
	provisionerController = "volume-provisioner"
	nodePortController    = "node-port-controller"
	// gkeController exists only on GCE. Its name is known here because the legacy profiles turn it off.
	gkeController = "gkenetworkparamset"
)

// Main runs the cloud-controller-manager with the given flags until ctx ends. Like every controller manager, it
// exits the process when it loses the leader election.
func Main(ctx context.Context, args []string) error {
	m, err := newManager(ctx.Done())
	if err != nil {
		return err
	}
	// A new Node has several writers, so a conflict is the rule and is over within milliseconds.
	nodecontroller.UpdateNodeSpecBackoff = wait.Backoff{Steps: 20, Duration: 5 * time.Millisecond, Factor: 1.3, Jitter: 0.5}
	m.command.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	m.command.SilenceErrors, m.command.SilenceUsage = true, true
	return cli.RunNoErrOutput(m.command)
}

// manager is the command and what its flags fill in.
type manager struct {
	command      *cobra.Command
	options      *options.CloudControllerManagerOptions
	ipam         ipamFlags
	disks        bool
	freeOwnLease bool
	serving      apiserveroptions.SecureServingOptions
	cloud        *cloudapi.Client
}

func newManager(stop <-chan struct{}) (*manager, error) {
	// There are no webhooks, and a port for them would cost an RSA key at every start.
	opts, err := options.NewCloudControllerManagerOptionsWithProviderDefaults(options.ProviderDefaults{WebhookBindPort: ptr.To(0)})
	if err != nil {
		return nil, err
	}
	opts.KubeCloudShared.RouteReconciliationPeriod.Duration = 10 * time.Millisecond // See routes.ListRoutes.
	opts.NodeController.ConcurrentNodeSyncs = 10
	opts.Generic.ClientConnection.QPS, opts.Generic.ClientConnection.Burst = 200, 400

	m := &manager{options: opts}
	var flags cliflag.NamedFlagSets
	m.ipam.register(flags.FlagSet(ipamController))
	flags.FlagSet(diskController).BoolVar(&m.disks, "disks", false, "Provision, attach and resize the disks of the CSI driver.")
	flags.FlagSet("leader election").BoolVar(&m.freeOwnLease, "free-own-lease", true, "Take the lease of an earlier process on this machine at once.")
	m.command = app.NewCloudControllerManagerCommand(opts, m.initialize, m.controllers(), aliases(), flags, stop)
	m.command.PreRunE = func(*cobra.Command, []string) error { return m.prepare() }
	return m, nil
}

func aliases() map[string]string {
	all := names.CCMControllerAliases()
	all["nodeipam"] = ipamController
	return all
}

func (m *manager) controllers() map[string]app.ControllerInitFuncConstructor {
	all := maps.Clone(app.DefaultInitFuncConstructors)
	all[ipamController] = ownController(m.startIPAM)
	all[provisionerController] = ownController(m.startProvisioner)
	all[diskController] = ownController(m.startDisks)
	all[nodePortController] = ownController(m.startNodePorts)
	all[gkeController] = ownController(func(context.Context, *config.CompletedConfig) (bool, error) { return false, nil })
	return all
}

func ownController(start func(context.Context, *config.CompletedConfig) (started bool, err error)) app.ControllerInitFuncConstructor {
	return app.ControllerInitFuncConstructor{
		Constructor: func(_ app.ControllerInitContext, c *config.CompletedConfig, _ cloudprovider.Interface) app.InitFunc {
			return func(ctx context.Context, _ managerapp.ControllerContext) (controller.Interface, bool, error) {
				started, err := start(ctx, c)
				return nil, started, err
			}
		},
	}
}

// prepare runs once the flags are parsed.
func (m *manager) prepare() (err error) {
	if err := errors.Join(m.validate()...); err != nil {
		return err
	}
	if m.cloud, err = clientFromFile(m.options.KubeCloudShared.CloudProvider.CloudConfigFile); err != nil {
		return err
	}
	// The library would generate two RSA keys for a loopback client that nothing uses, so serve opens the port instead.
	m.serving = *m.options.SecureServing.SecureServingOptions
	m.options.SecureServing.BindPort = 0
	return nil
}

func (m *manager) initialize(c *config.CompletedConfig) cloudprovider.Interface {
	if err := m.serve(c); err != nil {
		klog.ErrorS(err, "Cannot serve health checks and metrics")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
	// Having the port to itself, this process knows that its predecessor is gone.
	if election := c.ComponentConfig.Generic.LeaderElection; m.freeOwnLease && election.LeaderElect && m.serving.BindPort != 0 && !m.serving.PermitPortSharing {
		machine, _ := os.Hostname()
		if err := freeLease(context.Background(), c.Client.CoordinationV1().Leases(election.ResourceNamespace), election.ResourceName, machine); err != nil {
			klog.InfoS("An earlier leader's lease must expire by itself", "reason", err)
		}
	}
	return newProvider(m.cloud)
}

func (m *manager) serve(c *config.CompletedConfig) error {
	if m.serving.BindPort == 0 {
		return nil
	}
	if err := m.serving.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return err
	}
	if err := m.serving.ApplyTo(&c.SecureServing); err != nil {
		return err
	}
	if err := m.options.Authentication.ApplyTo(&c.Authentication, c.SecureServing, nil); err != nil {
		return err
	}
	return m.options.Authorization.ApplyTo(&c.Authorization)
}
