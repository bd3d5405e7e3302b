// Package vpc is a routed private network for namespace machines, inside a network namespace of its own.
//
// As on GCE, each machine has a /32 address and sends everything to the gateway. Nothing here touches the host's
// network. The namespace has no name: it lasts as long as some process holds a descriptor for it.
package vpc
