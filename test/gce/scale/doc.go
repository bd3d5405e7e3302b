// Package scale runs the built binary against the simulator, with machines that are only records.
package scale
