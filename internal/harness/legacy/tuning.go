package legacy

import (
	"time"

	"github.com/kube-up/kube-up/internal/driver"
)

// Tuning is what the scripts' variables say about waiting and logs, for a harness that takes the scripts' place.
type Tuning struct {
	// UpTimeout and LogTimeout are 0 if no variable sets them.
	UpTimeout, StragglerWait, LogTimeout time.Duration
	Logs                                 driver.LogOptions
}

// TuningVariables are those that ReadTuning takes up.
func TuningVariables() []string {
	return []string{
		"KUBE_CLUSTER_INITIALIZATION_TIMEOUT", "CLUSTER_READY_ADDITIONAL_TIME_SECONDS", "LOG_DUMP_SSH_TIMEOUT_SECONDS", "LOG_DUMP_SYSTEMD_SERVICES",
		"LOG_DUMP_SAVE_SERVICES", "LOG_DUMP_EXTRA_FILES", "LOG_DUMP_SYSTEMD_JOURNAL", "DUMP_ONLY_MASTER_LOGS", "LOGDUMP_ONLY_N_RANDOM_NODES",
	}
}

// ReadTuning reads a config.Loaded's Script.
func ReadTuning(variables map[string]string) (Tuning, error) {
	read := &reader{variables: variables}
	tuning := Tuning{
		StragglerWait: read.seconds("CLUSTER_READY_ADDITIONAL_TIME_SECONDS"), LogTimeout: read.seconds("LOG_DUMP_SSH_TIMEOUT_SECONDS"), Logs: read.logOptions(),
	}
	if limit := read.seconds("KUBE_CLUSTER_INITIALIZATION_TIMEOUT"); limit > 0 {
		tuning.UpTimeout = limit + validationTime
	}
	return tuning, read.err()
}
