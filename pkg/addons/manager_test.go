//go:build extended

package addons

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/addonmanager"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps/"
	mutators   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/"
)

func TestManager(t *testing.T) {
	api := startAPIServer(t)
	for _, test := range []struct {
		name string
		run  func(*bench)
	}{
		{"accepts the catalogue", acceptsCatalogue},
		{"repairs drift", repairsDrift},
		{"prunes only its own", prunesOnlyItsOwn},
		{"holds pruning back", holdsPruningBack},
		{"swaps a Service", swapsService},
		{"orders a mesh", ordersMesh},
		{"isolates failures", isolatesFailures},
		{"records before it applies", recordsFirst},
		{"hands over", handsOver},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t, api)
			test.run(b)
			b.write(nil)
			b.await("everything to be pruned", func(addons []AddonStatus) bool { return len(addons) == 0 })
		})
	}
}

func acceptsCatalogue(b *bench) {
	onGCE := specWithAll(config.AddonKubeDNS)
	onGCE.Provider, onGCE.KubeProxy.Mode = config.ProviderGCE, "ipvs"
	tiny := specWith(config.AddonCoreDNS)
	tiny.Nodes.Count = 0
	for _, spec := range []config.Spec{specWith(config.AddonCoreDNS), specWithAll(config.AddonCoreDNS), tiny, onGCE} {
		manifests, err := Render(spec, testEnvironment())
		must(b.T, err)
		files, bootstrap := map[string]string{}, [][]byte{}
		for _, m := range manifests {
			if files[m.Path] = string(m.Data); m.Bootstrap {
				bootstrap = append(bootstrap, m.Data)
			}
		}
		must(b.T, addonmanager.Apply(b.Context(), b.api, bootstrap))
		b.expect("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kube-up:certificate-requester", true)
		b.write(files)
		b.await("all to be applied", func(addons []AddonStatus) bool {
			return !slices.ContainsFunc(addons, func(addon AddonStatus) bool {
				// Failures and unapplied objects come first in a message, so this one says that there are none.
				return !addon.Healthy && !strings.Contains(addon.Message, "waiting for its controller")
			})
		})
	}
}

func ensured(name string) string {
	return configMapText(name + ", labels: {addonmanager.kubernetes.io/mode: EnsureExists}")
}

func repairsDrift(b *bench) {
	b.write(map[string]string{"a/a.yaml": configMapText("drifts") + ensured("edited")})
	b.awaitHealthy()
	b.send("PATCH", configMaps+"edited", `{"data": {"k": "mine"}}`)
	b.send("PATCH", configMaps+"drifts", `{"data": {"k": "changed"}}`)
	b.awaitText(configMaps+"drifts", `"k":"v"`)
	b.send("PATCH", configMaps+"drifts", `{"metadata": {"labels": null}, "data": null}`)
	b.awaitText(configMaps+"drifts", `"k":"v"`)
	b.send("DELETE", configMaps+"drifts", "")
	b.awaitText(configMaps+"drifts", `"k":"v"`)
	b.awaitText(configMaps+"edited", `"k":"mine"`)
	b.send("DELETE", configMaps+"edited", "")
	b.awaitText(configMaps+"edited", `"k":"v"`)
	b.send("DELETE", "/api/v1/namespaces/kube-system/configmaps/kube-up-addons", "")
	b.awaitHealthy()

	b.write(nil)
	b.awaitHealthy()
	b.expect(configMaps+"drifts", false)
	b.expect(configMaps+"edited", true)
}

func prunesOnlyItsOwn(b *bench) {
	const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/ours"
	const ourRole = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ours}}"
	b.send("POST", configMaps, configMapText("copied, labels: {addonmanager.kubernetes.io/mode: Reconcile, kube-up.dev/addon-origin: installed}"))
	b.send("POST", configMaps, configMapText("earlier"))
	inside := configMapText("inside, namespace: held")
	b.write(map[string]string{
		"a/a.yaml": configMapText("earlier") + configMapText("moved") + configMapText("replaced") + inside + ensured("once"),
		"a/b.yaml": ourRole,
		"a/c.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: held}}",
	})
	b.awaitHealthy()
	moved := b.get(configMaps + "moved")
	// The namespace and an unpruned object leave the folder together, and the namespace must stay.
	b.write(map[string]string{
		"a/a.yaml": configMapText("earlier") + configMapText("moved") + configMapText("replaced") + inside,
		"a/b.yaml": ourRole,
	})
	b.awaitHealthy()

	b.stop()
	b.send("DELETE", configMaps+"replaced", "")
	b.send("POST", configMaps, configMapText("replaced"))
	b.write(map[string]string{"b/b.yaml": configMapText("moved") + inside})
	b.start("first")
	b.awaitHealthy()
	b.expect(role, false)
	for _, name := range []string{"copied", "earlier", "replaced"} {
		b.expect(configMaps+name, true)
	}
	if b.get(configMaps+"moved") != moved || !strings.Contains(b.get("/api/v1/namespaces/held"), "Active") {
		b.Error("an object that is still wanted was touched")
	}
}

func holdsPruningBack(b *bench) {
	b.write(map[string]string{"a/a.yaml": configMapText("kept")})
	b.awaitHealthy()

	b.write(map[string]string{"a/a.yaml": "{", "b/b.yaml": configMapText("other")})
	b.awaitAddon("a", "a/a.yaml:1: ")
	b.awaitAddon("b", "")
	b.expect(configMaps+"kept", true)

	b.stop()
	b.writeUnfinished(map[string]string{"c/c.yaml": configMapText("third")})
	b.start("first")
	b.awaitAddon("c", "")
	b.awaitHealthy()
	b.expect(configMaps+"kept", true)
}

func swapsService(b *bench) {
	service := func(name, address string) map[string]string {
		return map[string]string{name + "/s.yaml": "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {clusterIP: " + address + ", ports: [{port: 53}]}}"}
	}
	b.write(service("old", "10.0.0.53"))
	b.awaitHealthy()
	b.write(service("new", "10.0.0.53"))
	b.awaitHealthy()
	b.expect("/api/v1/namespaces/default/services/old", false)
	b.write(service("new", "10.0.0.54"))
	b.awaitAddon("new", "new/s.yaml:1: Service default/new: spec.clusterIPs[0] cannot be changed in place")
	b.send("DELETE", "/api/v1/namespaces/default/services/new", "")
	b.awaitHealthy()
}

// webhook takes the fields of a webhook that the tests vary.
func webhook(name, fields string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: ` + name + `}, webhooks: [
  {name: a.example.test, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Fail, ` + fields + `}]}`
}

func ordersMesh(b *bench) {
	// Each file is an addon, and their names sort the wrong way round.
	b.write(map[string]string{
		"user/a.yaml": webhook("mesh", "clientConfig: {service: {namespace: mesh, name: injector}}"),
		"user/b.yaml": "{apiVersion: mesh.test/v1, kind: Route, metadata: {name: r, namespace: mesh}}",
		"user/c.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: injector, namespace: mesh}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`,
		"user/d.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: routes.mesh.test}, spec: {group: mesh.test,
  scope: Namespaced, names: {kind: Route, plural: routes}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
		"user/e.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: mesh}}",
	})
	b.awaitAddon("user/b.yaml", "")
	b.awaitAddon("user/c.yaml", "waiting for its controller")
	b.awaitAddon("user/a.yaml", "waiting for Service mesh/injector")
	b.expect(mutators+"mesh", false)

	b.send("PATCH", "/apis/apps/v1/namespaces/mesh/deployments/injector/status",
		`{"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}}`)
	b.send("POST", "/apis/discovery.k8s.io/v1/namespaces/mesh/endpointslices",
		"---\n{metadata: {name: injector, labels: {kubernetes.io/service-name: injector}}, addressType: IPv4, endpoints: [{addresses: [10.64.0.2]}]}")
	b.awaitHealthy()
	b.expect(mutators+"mesh", true)

	b.write(nil)
	b.awaitHealthy()
	b.expect(mutators+"mesh", false)
	b.expect("/apis/apps/v1/namespaces/mesh/deployments/injector", false)
	b.awaitText("/api/v1/namespaces/mesh", "Terminating")
}

// intercept has the API server ask a handler about the ConfigMaps that match a CEL expression, until release.
func (b *bench) intercept(expression string, handler http.HandlerFunc) (release func()) {
	server := httptest.NewTLSServer(handler)
	b.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	b.send("POST", mutators, "---\n"+webhook("intercept", fmt.Sprintf(`timeoutSeconds: 30, clientConfig: {url: %q, caBundle: %s},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}], matchConditions: [{name: m, expression: %q}]`,
		server.URL, base64.StdEncoding.EncodeToString(ca), "request.name == 'canary' || "+expression)))
	eventually(b.T, "the webhook to act", func() error {
		if b.client.CoreV1().RESTClient().Post().AbsPath(configMaps).Param("dryRun", "All").Body([]byte(`{"metadata": {"name": "canary"}}`)).
			SetHeader("Content-Type", "application/json").Do(b.Context()).Error() == nil {
			return io.ErrNoProgress
		}
		return nil
	})
	return func() { b.send("DELETE", mutators+"intercept", "") }
}

func isolatesFailures(b *bench) {
	hang := make(chan struct{})
	release := b.intercept("request.name.startsWith('slow')", func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "canary") {
			<-hang
		}
	})
	defer release()
	defer close(hang)
	slow := ""
	for i := range 40 {
		slow += configMapText(fmt.Sprint("slow", i))
	}
	b.write(map[string]string{
		"a-slow/a.yaml":    slow,
		"b-unknown/a.yaml": "{apiVersion: none.test/v1, kind: Thing, metadata: {name: a}}",
		"c-invalid/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: invalid}, dta: {}}\n" + configMapText("sibling"),
		"d-sound/a.yaml":   configMapText("sound"),
	})
	b.awaitAddon("d-sound", "")
	b.awaitAddon("b-unknown", "serves no Thing in none.test/v1")
	b.awaitAddon("c-invalid", ".dta: field not declared")
	b.awaitAddon("a-slow", "being applied")
	b.awaitText(configMaps+"sibling", `"k":"v"`)
}

func recordsFirst(b *bench) {
	release := b.intercept("request.name == 'kube-up-addons-inventory'", http.NotFound)
	b.write(map[string]string{"a/a.yaml": configMapText("recorded")})
	b.awaitAddon("a", "cannot be put in the inventory")
	b.expect(configMaps+"recorded", false)
	release()
	b.awaitHealthy()
}

func handsOver(b *bench) {
	b.write(map[string]string{"a/a.yaml": configMapText("leader")})
	b.awaitHealthy()
	standby := &bench{T: b.T, api: b.api, client: b.client, dir: b.TempDir()}
	standby.write(map[string]string{"a/a.yaml": configMapText("standby")})
	standby.start("second")
	b.write(map[string]string{"a/a.yaml": configMapText("leader") + configMapText("later")})
	b.awaitHealthy()
	b.expect(configMaps+"standby", false)

	b.stop()
	standby.awaitHealthy()
	b.expect(configMaps+"later", false)
	standby.stop()
	b.start("first")
}
