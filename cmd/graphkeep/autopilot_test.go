package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func TestTheAutopilotsStatusIsPrintedAsTheManualShows(t *testing.T) {
	t.Parallel()
	job := func(key, reason string, bytes uint64) contract.AutopilotJob {
		return contract.AutopilotJob{TypeKey: key, Kind: contract.KindOptimize, Reason: reason, Bytes: bytes}
	}
	var printed strings.Builder
	require.NoError(t, (&app{stdout: &printed}).printAutopilot(contract.Autopilot{
		Graph: "lake", Enabled: true, Principal: "operator", EverySeconds: 60, Cleanup: true, IdleTables: 197,
		BytesToday: 3200 << 20, DailyBytes: 256 << 30, NextPassAt: new(time.Date(2030, 1, 1, 12, 1, 0, 0, time.UTC)),
		Next: []contract.AutopilotJob{job("db:events", "rewrite 61 small or partly deleted fragments", 48<<20)},
		Waiting: []contract.AutopilotJob{
			job("db:orders", "its work is in the quiet period after an overwrite or a delete", 0),
			job("db:users", "too little to gain yet", 0),
		},
	}, nil))
	manual, err := os.ReadFile("../../docs/health.md")
	require.NoError(t, err)
	require.Contains(t, string(manual), "$ graphkeep autopilot status\n"+printed.String()+"```")
}
