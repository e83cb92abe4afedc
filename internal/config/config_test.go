package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// environment makes pairs of name and value the only settings in the environment.
func environment(t *testing.T, pairs ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, prefix) || strings.HasPrefix(name, otherPrefix) {
			t.Setenv(name, "")
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		t.Setenv(pairs[i], pairs[i+1])
	}
}

func file(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func TestSettingsPageListsEverySettingWithItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	documented, defaults := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z0-9_]+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = strings.Trim(row[2], " `")
	}
	for _, setting := range All() {
		defaults[setting.Name] = setting.Default
	}
	require.Equal(t, defaults, documented)
}

func TestEachSettingParsesFromEachSource(t *testing.T) {
	environment(t)
	notCounts := "-1 1.5 1e3 0x10 10s ten 9223372036854775808"
	for _, c := range []struct {
		name, good, bad string
		effect          func(*Settings)
	}{
		{"OPERATION_ROUTES", "true", "yes 2", func(s *Settings) { s.OperationRoutes = true }},
		{"OPERATION_RESOLUTION_WALK_LIMIT", "1", "0 " + notCounts, func(s *Settings) { s.ResolutionWalkLimit = 1 }},
		{"OPERATION_ADMISSION_TIMEOUT_SECONDS", "1", "0 " + notCounts, func(s *Settings) { s.AdmissionTimeout = time.Second }},
		{"OPERATION_WORKER_ABSENCE_SECONDS", "1", "0 " + notCounts, func(s *Settings) { s.WorkerAbsence = time.Second }},
		{"OPTIMIZE_GATE_HOLD_SECONDS", "0", "301 " + notCounts, func(s *Settings) { s.Optimize.GateHold = 0 }},
		{"OPTIMIZE_MAX_GATE_HOLD_SECONDS", "60", "59 9999999999999 " + notCounts, func(s *Settings) { s.MaxGateHold = time.Minute }},
		{"OPTIMIZE_TARGET_FILE_BYTES", "1024", "1023 " + notCounts, func(s *Settings) { s.Optimize.TargetFileBytes = 1024 }},
		{"OPTIMIZE_DELETED_PERCENT", "100", "101 " + notCounts, func(s *Settings) { s.Optimize.DeletedPercent = 100 }},
		{"OPTIMIZE_ARTIFACT_WRITE_LIMIT_BYTES", "0", notCounts, func(s *Settings) { s.Optimize.ArtifactBytes = 0 }},
		{"OPTIMIZE_PLANNING_CONCURRENCY", "010", "0 1025 " + notCounts, func(s *Settings) { s.Optimize.PlanningConcurrency = 10 }},
		{"OPTIMIZE_MAX_SOURCE_FRAGMENTS", "0", notCounts, func(s *Settings) { s.Optimize.MaxSourceFragments = new(int64(0)) }},
		{"OPTIMIZE_MAX_SOURCE_ROWS", "7", notCounts, func(s *Settings) { s.Optimize.MaxSourceRows = new(int64(7)) }},
		{"OPTIMIZE_MAX_SOURCE_BYTES", "7", notCounts, func(s *Settings) { s.Optimize.MaxSourceBytes = new(int64(7)) }},
		{"OPTIMIZE_MAX_BLOB_BYTES", "7", notCounts, func(s *Settings) { s.Optimize.MaxBlobBytes = new(int64(7)) }},
		{"OPTIMIZE_MAX_INDEX_ROWS", "7", notCounts, func(s *Settings) { s.Optimize.MaxIndexRows = new(int64(7)) }},
		{"OPTIMIZE_RUN_SOURCE_BYTES", "7", notCounts, func(s *Settings) { s.Optimize.RunSourceBytes = new(int64(7)) }},
		{"CLEANUP_GRACE_SECONDS", "0", notCounts, func(s *Settings) { s.CleanupGrace = 0 }},
		{"SERVER_BEARER_TOKENS_FILE", "tokens.json", "", func(s *Settings) { s.tokensFile = "tokens.json" }},
		{"SERVER_BEARER_TOKENS_JSON", "text", "", func(s *Settings) { s.tokensJSON = "text" }},
		{"S3_ADDRESSING_STYLE", "virtual", "host", func(s *Settings) { s.S3Addressing = "virtual" }},
		{"COORDINATION_DATABASE_URL", "postgres:///db", "", func(s *Settings) { s.Coordination.DatabaseURL = "postgres:///db" }},
		{"COORDINATION_KEY", strings.Repeat("ab", 32), "abab", func(s *Settings) { s.Coordination.Keys = strings.Repeat("ab", 32) }},
		{"COORDINATION_KEY_FILE", "key", "", func(s *Settings) { s.Coordination.KeyFile = "key" }},
		{"TARGET", "./data", "", func(s *Settings) { s.Target = "./data" }},
		{"GRAPH", "g", "", func(s *Settings) { s.Graph = "g" }},
		{"ROOT", "./data", "", func(s *Settings) { s.Root = "./data" }},
		{"BIND", "127.0.0.1:1", "", func(s *Settings) { s.Bind = "127.0.0.1:1" }},
		{"OPERATION_SLOTS", "16", "0 17 " + notCounts, func(s *Settings) { s.Slots = 16 }},
		{"OPERATION_HISTORY_SECONDS", "1", "0 " + notCounts, func(s *Settings) { s.History = time.Second }},
		{"OPTIMIZE_RUN_SECONDS", "1", "0 " + notCounts, func(s *Settings) { s.Optimize.RunFor = time.Second }},
		{"BEARER_TOKEN", "0123", "", func(s *Settings) { s.BearerToken = "0123" }},
		{"LOG_LEVEL", "debug", "loud", func(s *Settings) { s.LogLevel = slog.LevelDebug }},
		{"LOG_FORMAT", "json", "xml", func(s *Settings) { s.LogFormat = "json" }},
	} {
		want, err := Load("", nil)
		require.NoError(t, err)
		c.effect(want)
		for _, source := range []string{prefix, otherPrefix, "file"} {
			t.Run(source+c.name, func(t *testing.T) {
				load := func(value string) (*Settings, error) {
					if source == "file" {
						return Load(file(t, strings.ToLower(c.name)+": "+value), nil)
					}
					t.Setenv(source+c.name, value)
					return Load("", nil)
				}
				got, err := load(c.good)
				require.NoError(t, err)
				require.Equal(t, want, got)
				for bad := range strings.FieldsSeq(c.bad) {
					_, err := load(bad)
					require.ErrorContains(t, err, strings.Replace(source, "file", prefix, 1)+c.name, bad)
				}
			})
		}
	}
}

func TestSourcesOverrideEachOther(t *testing.T) {
	environment(t, prefix+fileName, file(t, "target: file\nbearer_token: file\nlog_format: json"),
		prefix+"TARGET", "variable", otherPrefix+"TARGET", "variable", otherPrefix+"BEARER_TOKEN", "variable")
	settings, err := Load("", map[string]string{"TARGET": "flag"})
	require.NoError(t, err)
	require.Equal(t, []string{"flag", "variable", "json"}, []string{settings.Target, settings.BearerToken, settings.LogFormat})
}

func TestSettingsThatStopStartup(t *testing.T) {
	const secret = "s3cret"
	tokens := func(json string) []string { return []string{prefix + tokensJSONName, json} }
	for says, pairs := range map[string][]string{
		"GRAPHKEEP_BEARER_TOKEN and OMNIGRAPH_BEARER_TOKEN": {prefix + "BEARER_TOKEN", secret, otherPrefix + "BEARER_TOKEN", "other"},
		"above the run's budget OMNIGRAPH_":                 {prefix + maxSourceBytesName, "8", otherPrefix + runSourceBytesName, "7"},
		"unknown key":                                       {prefix + fileName, file(t, "bearer_tokn: "+secret)},
		"single value":                                      {prefix + fileName, file(t, "server_bearer_tokens_json: {a: "+secret+"}")},
		"not valid YAML":                                    {prefix + fileName, file(t, "bearer_token: '"+secret)},
		"needs bearer tokens":                               nil,
		"set only one":                                      append(tokens("{}"), prefix+tokensFileName, "x"),
		tokensFileName + ": expected a JSON object":         {prefix + tokensFileName, file(t, secret)},
		"names each actor once":                             tokens(`{"a":"` + secret + `","a":"b"}`),
		"the same token":                                    tokens(`{"a":"` + secret + `","b":"` + secret + `"}`),
		"without spaces":                                    tokens(`{"a":"` + secret + ` "}`),
		"opaque id":                                         tokens(`{"a@example.com":"` + secret + `"}`),
	} {
		t.Run(says, func(t *testing.T) {
			environment(t, pairs...)
			settings, err := Load("", nil)
			if err == nil {
				_, err = settings.Tokens()
			}
			require.ErrorContains(t, err, says)
			require.NotContains(t, err.Error(), secret)
		})
	}
}

func TestBadWebhookSettingsAreNotQuoted(t *testing.T) {
	const address, key = "https://hooks.example.com/s3cret", "s3cretAAAAAAAAAAAAAAAAAAAAAAAAAA"
	for _, c := range []struct{ address, key, says string }{
		{address, "", "set both"},
		{"", key, "set both"},
		{"hooks.example.com/s3cret", key, "WEBHOOK_URL: expected an http or https URL"},
		{"ftp://hooks.example.com/s3cret", key, "WEBHOOK_URL: expected an http or https URL"},
		{address + "/%zz", key, "WEBHOOK_URL: expected an http or https URL"},
		{address, key + "!", "WEBHOOK_SECRET: expected at least 24 bytes"},
		{address, "whsec_" + key[:28], "WEBHOOK_SECRET: expected at least 24 bytes"},
		{address, key[:30] + "==", "WEBHOOK_SECRET: expected at least 24 bytes"},
	} {
		environment(t, prefix+webhookURLName, c.address, prefix+webhookSecretName, c.key)
		settings, err := Load("", nil)
		require.NoError(t, err)
		_, err = settings.Webhook()
		require.ErrorContains(t, err, c.says)
		require.NotContains(t, err.Error(), "s3cret")
	}
}
