package gce

import (
	"cmp"
	"fmt"

	"github.com/kube-up/kube-up/internal/cloud"
)

// Resources lists what the plan needs. It uses no credentials and no network.
func Resources(plan cloud.Plan) ([]cloud.Resource, error) {
	l := newLayout(plan, cmp.Or(plan.Spec.GCE.Project, "PROJECT"))
	if err := l.addMetadataFiles(plan.Files); err != nil {
		return nil, err
	}
	if err := l.validate(); err != nil {
		return nil, err
	}
	all := []cloud.Resource{{Kind: "buckets", Name: l.bucket(), Detail: fmt.Sprintf("private; the programs in %s and the sealed state", programFolder(l.prefix))}}
	if plan.Spec.GCE.Project == "" {
		all[0].Name = bucketPrefix + "HASH-" + l.region
	}
	for _, w := range l.everything() {
		all = append(all, cloud.Resource{Kind: string(w.kind), Name: w.name, Detail: w.place() + ": " + w.detail})
	}
	return all, nil
}

// everything returns the Compute resources of a new cluster, without the values that only Google can give them.
func (l *layout) everything() []wanted {
	all := append([]wanted{l.record(), l.wantedNetwork(), l.wantedSubnet()}, l.wantedFirewalls()...)
	if l.spec.GCE.Private {
		all = append(all, l.wantedNAT())
	}
	all = append(all, l.externalAddress(), l.internalAddress())
	for _, name := range l.masterNames() {
		all = append(all, l.masterAddress(name), l.dataDisk(name), l.master(name, "", "", nil))
	}
	service, rule := l.balancer(true, "")
	all = append(all, l.masterGroup(), l.readinessCheck(), service, rule)
	if l.spec.Masters.Count > 1 {
		service, rule = l.balancer(false, "")
		all = append(all, service, rule)
	}
	for _, pool := range l.spec.AllPools()[1:] {
		template := l.template(pool, nil, false)
		all = append(all, template)
		for i, size := range l.groupSizes(pool, nil) {
			all = append(all, l.group(pool, i, size, template.ref))
		}
	}
	return all
}
