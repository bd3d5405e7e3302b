// Package kubeconfig builds kubeconfig files, and adds a cluster to the user's file or takes it out again.
//
// Merge and Remove choose their file as kubectl does, share its lock, and replace the file atomically with mode
// 0600. They keep symbolic links, the file's owner, and every entry that is not theirs.
package kubeconfig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// extensionName is the extension that marks a cluster, user or context as made by this package.
const extensionName = "kube-up"

// Entry is a cluster, a user and the context that joins them. All three are called Name.
type Entry struct {
	Name   string
	Server string
	// CA, ClientCert and ClientKey are PEM.
	CA, ClientCert, ClientKey []byte
	Token                     string
	// Owner identifies the cluster to Remove. Merge needs it.
	Owner string
	// Unselected makes Merge leave the current context as it is.
	Unselected bool
}

type mark struct {
	Owner string `json:"owner"`
}

// Build returns a kubeconfig that holds only the entry.
func Build(entry Entry) ([]byte, error) {
	if err := entry.check(); err != nil {
		return nil, err
	}
	config := api.NewConfig()
	entry.addTo(config)
	config.CurrentContext = entry.Name
	return clientcmd.Write(*config)
}

// Merge adds or updates the entry, selects its context, and returns the file that holds it.
//
// The file is explicitPath if that is set. Otherwise it is the file in KUBECONFIG that has the name already, or
// else the first that exists, or else the last; without KUBECONFIG it is ~/.kube/config. Merge refuses to replace
// an entry that it did not make.
func Merge(ctx context.Context, explicitPath string, entry Entry) (path string, err error) {
	if err := entry.check(); err != nil {
		return "", err
	}
	if entry.Owner == "" {
		return "", errors.New("a kubeconfig entry needs an owner to be merged")
	}
	paths, err := searchPaths(explicitPath)
	if err != nil {
		return "", err
	}
	path, selector, err := entry.destination(paths)
	if err != nil {
		return "", err
	}
	err = edit(ctx, path, func(config *api.Config) error {
		if err := entry.checkReplaceable(config, path); err != nil {
			return err
		}
		if entry.addTo(config); !entry.Unselected {
			config.CurrentContext = entry.Name
		}
		return nil
	})
	if err == nil && selector != path && !entry.Unselected {
		err = edit(ctx, selector, func(config *api.Config) error {
			config.CurrentContext = entry.Name
			return nil
		})
	}
	return path, err
}

// Remove takes away the owner's clusters, users and contexts, whatever they are called, from explicitPath or else
// from every file that kubectl reads. It clears the current context only if that was one of them.
func Remove(ctx context.Context, explicitPath, owner string) error {
	if owner == "" {
		return errors.New("removing kubeconfig entries needs their owner")
	}
	paths, err := searchPaths(explicitPath)
	if err != nil {
		return err
	}
	paths = slices.DeleteFunc(paths, isStream) // Merge puts nothing there.
	owned := func(extensions map[string]runtime.Object) bool { return ownerOf(extensions) == owner }
	// A context may be selected in one file and defined in another, where the first definition counts.
	ours := map[string]bool{}
	for _, path := range slices.Backward(paths) {
		if config, err := load(path); err == nil {
			for name, context := range config.Contexts {
				ours[name] = owned(context.Extensions)
			}
		}
	}
	var errs []error
	for _, path := range paths {
		errs = append(errs, edit(ctx, path, func(config *api.Config) error {
			if context, here := config.Contexts[config.CurrentContext]; here && owned(context.Extensions) || !here && ours[config.CurrentContext] {
				config.CurrentContext = ""
			}
			maps.DeleteFunc(config.Clusters, func(_ string, c *api.Cluster) bool { return owned(c.Extensions) })
			maps.DeleteFunc(config.AuthInfos, func(_ string, u *api.AuthInfo) bool { return owned(u.Extensions) })
			maps.DeleteFunc(config.Contexts, func(_ string, c *api.Context) bool { return owned(c.Extensions) })
			return nil
		}))
	}
	return errors.Join(errs...)
}

func (e Entry) check() error {
	if e.Name == "" || e.Server == "" {
		return errors.New("a kubeconfig entry needs a name and a server")
	}
	return nil
}

// destination picks the file for the entry, and the first file whose current context would hide that file's.
func (e Entry) destination(paths []string) (path, selector string, err error) {
	selects := map[string]bool{}
	for _, candidate := range paths {
		config, err := load(candidate)
		if err != nil {
			return "", "", err
		}
		if err := e.checkReplaceable(config, candidate); err != nil {
			return "", "", err
		}
		if path == "" && len(e.namesakes(config)) > 0 {
			path = candidate
		}
		selects[candidate] = config.CurrentContext != ""
	}
	if path == "" {
		path = defaultPath(paths)
	}
	return path, paths[slices.IndexFunc(paths, func(p string) bool { return p == path || selects[p] })], nil
}

// namesakes returns the extensions of what has the entry's name, by kind.
func (e Entry) namesakes(config *api.Config) map[string]map[string]runtime.Object {
	found := map[string]map[string]runtime.Object{}
	if cluster, ok := config.Clusters[e.Name]; ok {
		found["cluster"] = cluster.Extensions
	}
	if user, ok := config.AuthInfos[e.Name]; ok {
		found["user"] = user.Extensions
	}
	if context, ok := config.Contexts[e.Name]; ok {
		found["context"] = context.Extensions
	}
	return found
}

func (e Entry) checkReplaceable(config *api.Config, path string) error {
	namesakes := e.namesakes(config)
	for _, kind := range slices.Sorted(maps.Keys(namesakes)) {
		if ownerOf(namesakes[kind]) == "" {
			return fmt.Errorf("%[1]s has a %[2]s named %[3]q that kube-up did not make: remove it with "+
				"`kubectl config delete-%[2]s %[3]s`, or choose another cluster name or kubeconfig file", path, kind, e.Name)
		}
	}
	return nil
}

func (e Entry) addTo(config *api.Config) {
	extensions := map[string]runtime.Object{}
	if e.Owner != "" {
		raw, _ := json.Marshal(mark{Owner: e.Owner}) // a struct of strings always marshals
		extensions[extensionName] = &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}
	}
	context := &api.Context{Cluster: e.Name, AuthInfo: e.Name, Extensions: extensions}
	if old, ok := config.Contexts[e.Name]; ok && ownerOf(old.Extensions) == e.Owner {
		context.Namespace = old.Namespace
	}
	config.Contexts[e.Name] = context
	config.Clusters[e.Name] = &api.Cluster{Server: e.Server, CertificateAuthorityData: e.CA, Extensions: extensions}
	config.AuthInfos[e.Name] = &api.AuthInfo{
		ClientCertificateData: e.ClientCert, ClientKeyData: e.ClientKey, Token: e.Token, Extensions: extensions,
	}
}

func ownerOf(extensions map[string]runtime.Object) string {
	var found mark
	if extension, ok := extensions[extensionName].(*runtime.Unknown); !ok || json.Unmarshal(extension.Raw, &found) != nil {
		return ""
	}
	return found.Owner
}
