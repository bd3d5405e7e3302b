// Pins prints the pinned releases of Kubernetes, newest first, for the Makefile.
package main

import (
	"fmt"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
)

func main() {
	for _, pin := range kubeversion.Pins() {
		fmt.Println(pin.Version)
	}
}
