version: "2"
run:
  build-tags: [e2e, extended, shared, soak, versions]
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, misspell, unconvert, revive]
  # make lint runs go vet itself.
  disable: [govet]
  settings:
    # The floors of docs/architecture.md. Each below-N rule keeps floor N from all that lie under it.
    # depguard misreads some nested braces, so there are none.
    depguard:
      rules:
        below-1:
          files:
            - "${base-path}/internal/{harness,driver,node,cloud,render,addonmanager,wire,parse,base}/**"
            - "${base-path}/pkg/{clustertest,cluster,addons,config,kubeconfig}/**"
            - "${base-path}/templates/**"
            - "${base-path}/scripts.go"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/cmd, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/internal/cli, desc: imports point down only}
        below-2:
          files:
            - "${base-path}/pkg/{cluster,addons,config,kubeconfig}/**"
            - "${base-path}/internal/{driver,node,cloud,render,addonmanager,wire,parse,base}/**"
            - "${base-path}/templates/**"
            - "${base-path}/scripts.go"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/harness, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/pkg/clustertest, desc: imports point down only}
        below-3:
          files:
            - "${base-path}/internal/{driver,node,cloud,render,addonmanager,wire,parse,base}/**"
            - "${base-path}/pkg/{addons,config,kubeconfig}/**"
            - "${base-path}/templates/**"
            - "${base-path}/scripts.go"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/pkg/cluster, desc: imports point down only}
        below-4:
          files:
            - "${base-path}/internal/{cloud,render,addonmanager,wire,parse,base}/**"
            - "${base-path}/pkg/{addons,config,kubeconfig}/**"
            - "${base-path}/templates/**"
            - "${base-path}/scripts.go"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/driver, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/internal/node, desc: imports point down only}
        below-5:
          files:
            - "${base-path}/internal/{wire,parse,base}/**"
            - "${base-path}/pkg/{config,kubeconfig}/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/cloud, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/internal/render, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/internal/addonmanager, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/pkg/addons, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/templates, desc: imports point down only}
        below-6:
          files:
            - "${base-path}/pkg/{config,kubeconfig}/**"
            - "${base-path}/internal/{parse,base}/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/wire, desc: imports point down only}
        below-7:
          files:
            - "${base-path}/internal/{parse,base}/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/pkg/config, desc: imports point down only}
            - {pkg: github.com/kube-up/kube-up/pkg/kubeconfig, desc: imports point down only}
        driver:
          files:
            - "${base-path}/internal/driver/**"
            - "${base-path}/pkg/cluster/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/node, desc: move what is shared down to internal/wire}
            - {pkg: github.com/kube-up/kube-up/internal/cloud/fake, desc: use the contract in internal/cloud}
            - {pkg: github.com/kube-up/kube-up/internal/cloud/gce, desc: use the contract in internal/cloud}
            - {pkg: github.com/kube-up/kube-up/internal/cloud/local, desc: use the contract in internal/cloud}
        engine:
          files:
            - "${base-path}/internal/driver/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/cloud/providers, desc: the engine is given its providers}
        node:
          files:
            - "${base-path}/internal/node/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/internal/driver, desc: move what is shared down to internal/wire}
        product:
          files:
            - "$all"
            - "!${base-path}/{hack,test}/**"
            - "!$test"
          deny:
            - {pkg: github.com/kube-up/kube-up/hack, desc: only tests may use it}
            - {pkg: github.com/kube-up/kube-up/test, desc: only tests may use it}
        yaml:
          files:
            - $all
            - "!${base-path}/internal/parse/manifest/convert.go"
            - "!$test"
          deny:
            - {pkg: gopkg.in/yaml, desc: use internal/parse/strictyaml}
            - {pkg: sigs.k8s.io/yaml, desc: use internal/parse/manifest}
        # A new folder may import nothing until it is named here and in the rules of the floors above it.
        no-floor:
          files:
            - $all
            - "!${base-path}/cmd/**"
            - "!${base-path}/internal/{cli,harness,driver,node,cloud,render,addonmanager,wire,parse,base}/**"
            - "!${base-path}/pkg/{clustertest,cluster,addons,config,kubeconfig}/**"
            - "!${base-path}/templates/**"
            - "!${base-path}/{hack,test}/**"
            - "!${base-path}/scripts.go"
          list-mode: strict
          allow: [give-this-folder-a-floor]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.\w+\.Skip(f|Now)?$
          msg: a test that cannot run fails; give it a build tag and a make target
        - pattern: ^config\.Provider(Local|GCE)$
          msg: the engine asks what a provider can do, never which it is
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: the engine asks, path-except: ^internal/driver/}
      - {linters: [forbidigo], text: the engine asks, path: _test\.go$}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
