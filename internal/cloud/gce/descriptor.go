package gce

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

var _ interface {
	cloud.Provider
	cloud.StateKeeper
	cloud.Surveyor
	cloud.Diagnoser
	cloud.VolumeKeeper
} = (*Provider)(nil)

// Describe returns the provider's row of the table.
func Describe() cloud.Descriptor {
	return cloud.Descriptor{
		Name: config.ProviderGCE, Prototype: (*Provider)(nil),
		Open: func(ctx context.Context, access cloud.Access) (cloud.Provider, error) {
			return New(ctx, access.Spec, WithGcloud(access.UseGcloud))
		},
		Timeout: 30 * time.Minute, Poll: 500 * time.Millisecond,
		Architecture: Architecture, CheckRelease: checkRelease, RevivesWorkers: true,
		Remote: &cloud.Remote{
			ProjectSetting: "gce.project", DefaultProject: DefaultProject, DiagnoseAccess: diagnoseAccess,
			Project: func(spec config.Spec) string { return spec.GCE.Project },
			SetProject: func(spec *config.Spec, project string) {
				if spec.GCE.NetworkProject == spec.GCE.Project {
					spec.GCE.NetworkProject = project
				}
				spec.GCE.Project = project
			},
			Relocate: relocate,
			Recall: func(stored *config.Spec, asked config.Spec) {
				stored.GCE.KeepNetwork = stored.GCE.KeepNetwork || asked.GCE.KeepNetwork
			},
		},
		Resources: Resources, Bill: bill, Files: metadataFiles,
		Rename: func(spec *config.Spec, name string) { spec.Name, spec.Prefix, spec.GCE.ClusterName = name, name, "" },
	}
}

func relocate(spec *config.Spec, asked config.Spec) {
	to, from := &spec.GCE, asked.GCE
	if from.Zone != "" {
		pools := []*config.Pool{&spec.Masters, &spec.Nodes}
		spec.Pools = slices.Clone(spec.Pools)
		for i := range spec.Pools {
			pools = append(pools, &spec.Pools[i])
		}
		for _, pool := range pools {
			if pool.Zone == to.Zone {
				pool.Zone = from.Zone
			}
		}
		to.Zone = from.Zone
	}
	to.NetworkProject = cmp.Or(from.NetworkProject, to.NetworkProject)
	to.APIEndpoint, to.StorageEndpoint = cmp.Or(from.APIEndpoint, to.APIEndpoint), cmp.Or(from.StorageEndpoint, to.StorageEndpoint)
	to.IdentityKeysURL = cmp.Or(from.IdentityKeysURL, to.IdentityKeysURL)
}

func metadataFiles(spec config.Spec) map[string]string {
	paths := map[string]string{}
	for role, settings := range map[string]config.GCEMachine{"master": spec.GCE.Master, "node": spec.GCE.Node} {
		for key, path := range settings.MetadataFiles {
			paths["gce."+role+".metadataFiles."+key] = path
		}
	}
	return paths
}
