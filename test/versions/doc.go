// Package versions takes a real cluster through every pinned minor version of Kubernetes. make test-versions runs it.
package versions
