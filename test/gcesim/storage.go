package gcesim

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/api/storage/v1"
)

var bucketPattern = regexp.MustCompile(`^[a-z0-9][-_a-z0-9]{1,61}[a-z0-9]$`)

type bucket struct {
	*storage.Bucket
	policy  *storage.Policy
	objects map[string]*object
}

type object struct {
	*storage.Object
	data []byte
}

func (s *Simulator) serveStorage(r *request) (any, *refusal) {
	b := s.buckets[r.params["bucket"]]
	switch {
	case r.query.Has("project") && r.query.Get("project") != Project:
		return nil, refuse(http.StatusForbidden, "forbidden", "The caller does not have %s access to the project", r.method)
	case r.method == "storage.buckets.insert":
		return s.insertBucket(decode[storage.Bucket](r))
	case r.method == "storage.buckets.list":
		names, token := listNames(s, r, s.buckets)
		list := &storage.Buckets{NextPageToken: token}
		for _, name := range names {
			list.Items = append(list.Items, s.buckets[name].Bucket)
		}
		return list, nil
	case b == nil:
		return nil, refuse(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
	case strings.HasPrefix(r.method, "storage.objects."):
		return s.serveObjects(r, b)
	}
	return s.serveBucket(r, b)
}

func (b *bucket) readableBy(member string) bool {
	return slices.ContainsFunc(b.policy.Bindings, func(binding *storage.PolicyBindings) bool {
		return binding.Role == "roles/storage.objectViewer" && slices.Contains(binding.Members, member)
	})
}

func listNames[T any](s *Simulator, r *request, items map[string]T) (names []string, token string) {
	names = slices.DeleteFunc(slices.Sorted(maps.Keys(items)), func(name string) bool { return !strings.HasPrefix(name, r.query.Get("prefix")) })
	return paginate(s, r, names, func(name string) string { return name })
}

func (s *Simulator) insertBucket(v *storage.Bucket) (any, *refusal) {
	if !bucketPattern.MatchString(v.Name) {
		return nil, invalid("Invalid bucket name: '%s'", v.Name)
	}
	if s.buckets[v.Name] != nil {
		return nil, refuse(http.StatusConflict, "conflict", "Your previous request to create the named bucket succeeded and you already own it.")
	}
	s.buckets[v.Name] = &bucket{v, &storage.Policy{Etag: s.fingerprint()}, map[string]*object{}}
	return v, nil
}

func (s *Simulator) serveBucket(r *request, b *bucket) (any, *refusal) {
	switch r.method {
	case "storage.buckets.get":
		return b.Bucket, nil
	case "storage.buckets.getIamPolicy":
		return b.policy, nil
	case "storage.buckets.setIamPolicy":
		policy := decode[storage.Policy](r)
		if policy.Etag != b.policy.Etag {
			return nil, refuse(http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
		}
		policy.Etag, b.policy = s.fingerprint(), policy
		return policy, nil
	case "storage.buckets.delete":
		if len(b.objects) > 0 {
			return nil, refuse(http.StatusConflict, "conflict", "The bucket you tried to delete is not empty.")
		}
		delete(s.buckets, b.Name)
		return []byte{}, nil
	}
	return nil, unsupported(r)
}

func (s *Simulator) serveObjects(r *request, b *bucket) (any, *refusal) {
	o := b.objects[r.params["object"]]
	switch {
	case r.verb == "insert" && r.query.Get("uploadType") == "multipart":
		o, err := readUpload(r)
		if err != nil {
			return nil, invalid("Malformed multipart body: %v", err)
		}
		b.objects[o.Name] = o
		return o.Object, nil
	case r.verb == "list":
		names, token := listNames(s, r, b.objects)
		list := &storage.Objects{NextPageToken: token}
		for _, name := range names {
			list.Items = append(list.Items, b.objects[name].Object)
		}
		return list, nil
	case r.verb != "get" && r.verb != "delete":
		return nil, unsupported(r)
	case o == nil:
		return nil, refuse(http.StatusNotFound, "notFound", "No such object: %s/%s", b.Name, r.params["object"])
	case r.verb == "delete":
		delete(b.objects, o.Name)
		return []byte{}, nil
	case r.query.Get("alt") == "media":
		return o.data, nil
	}
	return o.Object, nil
}

func readUpload(r *request) (*object, error) {
	_, params, err := mime.ParseMediaType(r.header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	o, parts := &object{Object: &storage.Object{}}, multipart.NewReader(bytes.NewReader(r.body), params["boundary"])
	part, err := parts.NextPart()
	if err != nil {
		return nil, err
	}
	if err := json.NewDecoder(part).Decode(o.Object); err != nil {
		return nil, err
	}
	if part, err = parts.NextPart(); err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, len(r.body)+bytes.MinRead))
	_, err = io.Copy(data, part)
	o.data, o.Size = data.Bytes(), uint64(data.Len())
	return o, err
}
