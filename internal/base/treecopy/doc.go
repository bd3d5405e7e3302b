// Package treecopy makes exact copies of folders on Linux, as a machine's disk needs them.
package treecopy
