// Package netpolicy makes sure that kube-network-policies enforces what it is given.
//
// That program judges packets from a netfilter queue, which it feeds with nftables' queue statement. Where the
// kernel lacks that statement, it logs an error and lets everything pass. The guard in this package runs beside it,
// feeds the same queue through the NFQUEUE target on such kernels, and is ready only while packets are judged.
package netpolicy
