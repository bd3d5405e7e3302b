package gce

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/kube-up/kube-up/internal/cloud"
)

// Owned implements cloud.Surveyor. It leaves out what clusters share, which goes only with the last of them.
func (p *Provider) Owned(ctx context.Context) (resources []cloud.Resource, err error) {
	r, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	refs, err := p.machineRoots(ctx, r.Prefix)
	if err != nil {
		return nil, err
	}
	kinds := slices.Concat(slices.Concat(removalTiers...), evidenceKinds)
	all, err := p.survey(ctx, cmp.Or(parseRef(r.Network).project, p.spec.GCE.NetworkProject, p.project), kinds...)
	if err != nil {
		return nil, err
	}
	refs = append(refs, newTracer(p.project, r.Prefix, all).owned(all, kinds...)...)
	if r.Key != nil {
		refs = append(refs, recordRef(p.project, r.Prefix))
		for _, object := range []string{programFolder(r.Prefix), stateObject(r.Prefix)} {
			resources = append(resources, cloud.Resource{Kind: "buckets", Name: path.Join(r.Bucket, object)})
		}
	}
	seen := map[ref]bool{}
	for _, owned := range refs {
		if !seen[owned] {
			seen[owned] = true
			resources = append(resources, cloud.Resource{Kind: string(owned.kind), Name: owned.name})
		}
	}
	return resources, nil
}
