// Command ccm is a cloud-controller-manager made of upstream's GCE provider and upstream's controllers. It stands in
// for upstream's image in tests, and is a module of its own because the provider needs an old Google SDK.
package main

import (
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	_ "k8s.io/cloud-provider-gcp/providers/gce"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
)

func main() {
	settings, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}
	var allocator ipam
	var flags cliflag.NamedFlagSets
	flags.FlagSet("ipam").IntVar(&allocator.maskSize, "node-cidr-mask-size", 0, "the size of a Node's pod range")
	flags.FlagSet("ipam").String("service-cluster-ip-range", "", "unused")
	controllers := app.DefaultInitFuncConstructors
	controllers["node-ipam-controller"] = app.ControllerInitFuncConstructor{Constructor: allocator.construct}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(settings, newCloud, controllers, names.CCMControllerAliases(), flags, wait.NeverStop)))
}

func newCloud(completed *config.CompletedConfig) cloudprovider.Interface {
	settings := completed.ComponentConfig.KubeCloudShared.CloudProvider
	cloud, err := cloudprovider.InitCloudProvider(settings.Name, settings.CloudConfigFile)
	if err != nil {
		klog.Fatal(err)
	}
	return cloud
}
