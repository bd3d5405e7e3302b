package components

import "context"

// EtcdAndCoreDNS returns the two servers that the images of Kubernetes' tests hold too.
func EtcdAndCoreDNS(ctx context.Context, options Options) (Set, error) {
	f := newFetcher(options, options.machines())
	blobs, err := f.obtain(ctx, []component{coredns(f.platform.arch), etcd(f.platform.arch)})
	var set Set
	for _, b := range blobs {
		set.Programs = append(set.Programs, f.cache.program(b))
	}
	return set, err
}
