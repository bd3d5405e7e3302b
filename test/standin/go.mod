module kube-up.local/standin

go 1.26.0

require github.com/onsi/ginkgo/v2 v2.32.0

tool github.com/onsi/ginkgo/v2/ginkgo
