package gce

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// bucketLabel marks a bucket that kube-up made. Clusters share it, and the last one deletes it.
const bucketLabel = "kube-up-shared"

// buckets lists the project's buckets that begin with a prefix. Unlike a get, it cannot find a stranger's.
func (c *client) buckets(ctx context.Context, prefix string) (all []*storage.Bucket, err error) {
	err = pages(ctx, c, c.storage.Buckets.List(c.project).Prefix(prefix).Context(ctx).Do, func(page *storage.Buckets) string {
		all = append(all, page.Items...)
		return page.NextPageToken
	})
	if err != nil {
		return nil, fmt.Errorf("list the buckets of project %s: %w", c.project, err)
	}
	return all, nil
}

func (c *client) ensureBucket(ctx context.Context, name, region string) error {
	exists := func() (bool, error) {
		all, err := c.buckets(ctx, name)
		return slices.ContainsFunc(all, func(b *storage.Bucket) bool { return b.Name == name }), err
	}
	if found, err := exists(); found || err != nil {
		return err
	}
	_, err := read(ctx, c, c.storage.Buckets.Insert(c.project, &storage.Bucket{
		Name: name, Location: region, Labels: map[string]string{bucketLabel: "true"},
		IamConfiguration: &storage.BucketIamConfiguration{
			PublicAccessPrevention:   "enforced",
			UniformBucketLevelAccess: &storage.BucketIamConfigurationUniformBucketLevelAccess{Enabled: true},
		},
	}).Context(ctx).Do)
	if isConflict(err) {
		if found, err := exists(); found || err != nil {
			return err
		}
		return fmt.Errorf("the bucket %s belongs to another project: choose a zone in another region", name)
	}
	if err != nil {
		return fmt.Errorf("create the bucket %s: %w", name, err)
	}
	return nil
}

// upload stores an object. It makes the bucket again if another cluster's teardown has just found it empty.
func (c *client) upload(ctx context.Context, r record, name string, content io.ReaderAt, size int64) error {
	object := storage.Object{Name: name, Metadata: map[string]string{nodeconfig.ClusterLabel: r.Prefix}}
	send := func() error {
		media := io.NewSectionReader(content, 0, size)
		_, err := c.storage.Objects.Insert(r.Bucket, new(object)).
			Media(media, googleapi.ChunkSize(0), googleapi.ContentType("application/octet-stream")).Context(ctx).Do()
		return err
	}
	err := c.retry(ctx, send)
	if isNotFound(err) {
		if err = c.ensureBucket(ctx, r.Bucket, r.Region); err == nil {
			err = c.retry(ctx, send)
		}
	}
	if err != nil {
		return fmt.Errorf("upload gs://%s/%s: %w", r.Bucket, name, err)
	}
	return nil
}

// objects lists what a cluster has in a bucket.
func (c *client) objects(ctx context.Context, bucket, prefix string) (names []string, err error) {
	err = pages(ctx, c, c.storage.Objects.List(bucket).Prefix(prefix+"-").Context(ctx).Do, func(page *storage.Objects) string {
		for _, object := range page.Items {
			if object.Metadata[nodeconfig.ClusterLabel] == prefix {
				names = append(names, object.Name)
			}
		}
		return page.NextPageToken
	})
	if err != nil && !isNotFound(err) {
		return nil, fmt.Errorf("list gs://%s: %w", bucket, err)
	}
	return names, nil
}

func (p *Provider) stagePrograms(ctx context.Context, l *layout, r record) error {
	if err := p.ensureBucket(ctx, l.bucket(), l.region); err != nil {
		return err
	}
	staged, err := p.objects(ctx, l.bucket(), l.prefix)
	if err != nil {
		return err
	}
	// Two programs may be one file, and an object takes only one write a second.
	var missing []cloud.Program
	for _, program := range l.programs {
		if name := programFolder(l.prefix) + program.SHA256; !slices.Contains(staged, name) {
			missing, staged = append(missing, program), append(staged, name)
		}
	}
	err = each(ctx, missing, func(ctx context.Context, program cloud.Program) error {
		file, err := os.Open(program.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		progress.Detailf(ctx, "uploading %s", program.Name)
		return p.upload(ctx, r, programFolder(l.prefix)+program.SHA256, file, info.Size())
	})
	if err != nil {
		return err
	}
	return p.letMachinesRead(ctx, l)
}

// letMachinesRead opens the bucket to the machines' service accounts, which may have no role in the project.
func (p *Provider) letMachinesRead(ctx context.Context, l *layout) error {
	accounts, err := p.machineAccounts(ctx, l)
	if err != nil {
		return err
	}
	members := slices.Compact([]string{"serviceAccount:" + accounts[0], "serviceAccount:" + accounts[1]})
	err = p.retryWithin(ctx, attemptsIf(isStale), func() error { return p.grantRead(ctx, l.bucket(), members) })
	if refused(err, http.StatusForbidden) {
		progress.Warnf(ctx, "machines boot only if their service account can already read gs://%s, whose policy cannot be changed: %v", l.bucket(), err)
	} else if err != nil {
		return fmt.Errorf("let the machines read gs://%s: %w", l.bucket(), err)
	}
	return nil
}

func (c *client) grantRead(ctx context.Context, bucket string, members []string) error {
	const role = "roles/storage.objectViewer"
	policy, err := read(ctx, c, c.storage.Buckets.GetIamPolicy(bucket).OptionsRequestedPolicyVersion(3).Context(ctx).Do)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(members), func(member string) bool {
		return slices.ContainsFunc(policy.Bindings, func(b *storage.PolicyBindings) bool {
			return b.Role == role && b.Condition == nil && slices.Contains(b.Members, member)
		})
	})
	if len(missing) == 0 {
		return nil
	}
	policy.Bindings = append(policy.Bindings, &storage.PolicyBindings{Role: role, Members: missing})
	_, err = read(ctx, c, c.storage.Buckets.SetIamPolicy(bucket, policy).Context(ctx).Do)
	return err
}

// emptyBuckets deletes a cluster's objects in all regions, and its bucket if kube-up made it and it is now empty.
func (c *client) emptyBuckets(ctx context.Context, r record) (found bool, err error) {
	all, err := c.buckets(ctx, bucketPrefix)
	if err != nil {
		return false, err
	}
	for _, bucket := range all {
		names, err := c.objects(ctx, bucket.Name, r.Prefix)
		if err != nil {
			return found, err
		}
		found = found || len(names) > 0
		err = each(ctx, names, func(ctx context.Context, name string) error {
			err := c.retry(ctx, func() error { return c.storage.Objects.Delete(bucket.Name, name).Context(ctx).Do() })
			if err != nil && !isNotFound(err) {
				return fmt.Errorf("delete gs://%s/%s: %w", bucket.Name, name, err)
			}
			return nil
		})
		if err != nil {
			return found, err
		}
		if bucket.Labels[bucketLabel] == "" || len(names) == 0 && bucket.Name != r.Bucket {
			continue
		}
		err = c.retry(ctx, func() error { return c.storage.Buckets.Delete(bucket.Name).Context(ctx).Do() })
		if err != nil && !isNotFound(err) && !isConflict(err) {
			return found, fmt.Errorf("delete gs://%s: %w", bucket.Name, err)
		}
	}
	return found, nil
}
