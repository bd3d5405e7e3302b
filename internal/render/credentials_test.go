package render

import (
	"bytes"
	"encoding/base64"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// masterWithSecrets returns a master that runs everything, and each of its secrets by name.
func masterWithSecrets(t *testing.T) (Output, map[string]string) {
	input := inputFor(t, config.MasterPool, `
etcd: {events: true}
apiServer: {audit: true}
konnectivity: {enabled: true}
addons: {enabled: {metrics-server: true}}`)
	input.Secrets.Private = nodeconfig.Private{
		EncryptionConfig: "the encryption key",
		Logins:           []config.Registry{{Host: "registry.example", Username: "name", Password: "password"}},
		Addons:           map[string][]byte{"app/secret.yaml": []byte("the user's Secret")},
	}
	secrets := map[string]string{
		"encryption": "the encryption key", "login": "name:password", "user addon": "the user's Secret",
		"service accounts": input.Secrets.Roots.ServiceAccountKey,
	}
	for name, pair := range input.Secrets.Certificates {
		secrets[name] = pair.Key
	}
	for name, pair := range input.Secrets.Roots.Authorities {
		secrets[string(name)+" authority"] = pair.Key
	}
	return rendered(t, input), secrets
}

func holds(file File, secret string) bool {
	return bytes.Contains(file.Data, []byte(secret)) || bytes.Contains(file.Data, []byte(base64.StdEncoding.EncodeToString([]byte(secret))))
}

func TestPodsMountOnlyTheirOwnSecrets(t *testing.T) {
	out, secrets := masterWithSecrets(t)
	got := map[string][]string{}
	for name, pod := range staticPods(t, out) {
		for _, volume := range pod.Spec.Volumes {
			for _, file := range out.Files {
				for secretName, secret := range secrets {
					if !within(file.Path, volume.HostPath.Path) || !holds(file, secret) {
						continue
					}
					got[name] = append(got[name], secretName)
					if int64(file.UID) != *pod.Spec.SecurityContext.RunAsUser {
						t.Errorf("%s cannot read %s", name, file.Path)
					}
				}
			}
		}
		slices.Sort(got[name])
		got[name] = slices.Compact(got[name])
	}
	want := map[string][]string{
		"etcd":                {etcdName},
		"etcd-events":         {etcdName},
		apiServerName:         {"encryption", frontProxyClient, apiServerName, apiServerToEtcd, apiServerToKubelet, "service accounts"},
		controllerManagerName: {"cluster authority", controllerManagerName, "service accounts"},
		cloudManagerName:      {cloudManagerName},
		schedulerName:         {schedulerName},
		addonManagerName:      {addonManagerName, config.AddonMetricsServer, "user addon"},
		konnectivityName:      {konnectivityName, konnectivityServing},
		kubeProxyName:         {kubeProxyName},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyItsOwnerReadsASecret(t *testing.T) {
	out, secrets := masterWithSecrets(t)
	agentOnly := []string{AgentIdentity, EtcdClientIdentity, "agent authority", "etcd authority", "front-proxy authority"}
	for name, secret := range secrets {
		written := false
		for _, file := range out.Files {
			if holds(file, secret) {
				written = true
				if file.Mode != 0o600 || within(file.Path, nodeconfig.ManifestDir) {
					t.Errorf("%s, of mode %v, holds the secret %q", file.Path, file.Mode, name)
				}
			}
		}
		if written == slices.Contains(agentOnly, name) {
			t.Errorf("the secret %q is written: %t", name, written)
		}
	}
}

func TestControlPlanePodsAreConfined(t *testing.T) {
	out, _ := masterWithSecrets(t)
	for name, pod := range staticPods(t, out) {
		security := pod.Spec.Containers[0].SecurityContext
		if name != kubeProxyName && (*pod.Spec.SecurityContext.RunAsUser == 0 || *security.AllowPrivilegeEscalation || security.Capabilities.Drop[0] != "ALL") {
			t.Errorf("%s runs with %v", name, security)
		}
	}
}

func TestWorkersGetOnlyKubeProxysCertificate(t *testing.T) {
	input := inputFor(t, config.DefaultPool, "konnectivity: {enabled: true}")
	if got := Identities(input.Config, input.Machine); len(got) != 1 || got[0].CommonName != "system:kube-proxy" || got[0].Groups != nil || got[0].Server {
		t.Errorf("got %+v", got)
	}
}

func TestMastersRefuseBadSecrets(t *testing.T) {
	for name, spoil := range map[string]func(*Secrets){
		"missing certificate":      func(s *Secrets) { delete(s.Certificates, schedulerName) },
		"addon outside its folder": func(s *Secrets) { s.Private.Addons = map[string][]byte{"../../manifests/pod.yaml": nil} },
	} {
		input := inputFor(t, config.MasterPool, "")
		spoil(&input.Secrets)
		if _, err := Render(input); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
