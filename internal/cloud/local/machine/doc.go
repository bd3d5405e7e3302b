// Package machine runs stand-ins for VMs on Linux: sets of namespaces with their own root, disk and cgroups.
//
// A machine has one folder on the host, with its disk, its console log and the record of its PID 1. The machines
// of one owner live in one Group, by which they can be found and ended when every record is lost.
package machine
