// Package nfqueue knows how a kernel hands packets to the network policy addon. A local host is tried for it
// beforehand, and each machine again.
package nfqueue
