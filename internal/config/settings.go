// Package config reads Graphkeep's settings from the environment and an
// optional file into one typed struct, and validates them once.
package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"runtime"
	"time"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/coordination/seal"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/webhook"
)

// Settings is every setting, defaulted and validated.
type Settings struct {
	OperationRoutes bool
	// Slots is how many operations may run at once.
	Slots int64
	// History is how long an ended operation is kept.
	History time.Duration
	// ResolutionWalkLimit is how many commits one attempt reads to settle a publication in doubt.
	ResolutionWalkLimit int64
	// AdmissionTimeout is how long a submission waits for a definite answer.
	AdmissionTimeout time.Duration
	// WorkerAbsence is how long a run waits for a worker before it is interrupted.
	WorkerAbsence time.Duration
	// Optimize holds the gate hold of a request that names none.
	Optimize     maintenance.Bounds
	MaxGateHold  time.Duration
	CleanupGrace time.Duration
	// AllowedPrefixes are the places outside the root where Iceberg tables may have files.
	AllowedPrefixes []string
	// S3Addressing is where requests to a root name its bucket.
	S3Addressing string
	// Coordination may hold secrets, which no message quotes.
	Coordination struct{ DatabaseURL, Keys, KeyFile string }
	// BindContext makes the first release's methods check a RequestContext against the caller, as later ones always do.
	BindContext bool
	// MetricsActor is the one actor who may read the metrics.
	MetricsActor string
	// TemporalUI is where browsers find Temporal's web UI, if not at the embedded one's address.
	TemporalUI string

	// These are the defaults of flags.
	Target, Graph, Root, Bind string

	BearerToken string
	LogLevel    slog.Level
	LogFormat   string

	workerTasks, memoryBytes     int64
	tokensJSON, tokensFile       string
	certificateFile, tlsKeyFile  string
	issuer, audience, actorClaim string
	webhookURL, webhookSecret    string
}

// The names of the settings that others are checked against.
const (
	gateHoldName       = "OPTIMIZE_GATE_HOLD_SECONDS"
	maxGateHoldName    = "OPTIMIZE_MAX_GATE_HOLD_SECONDS"
	maxSourceBytesName = "OPTIMIZE_MAX_SOURCE_BYTES"
	runSourceBytesName = "OPTIMIZE_RUN_SOURCE_BYTES"
	keyName            = "COORDINATION_KEY"
	keyFileName        = "COORDINATION_KEY_FILE"
	webhookURLName     = "WEBHOOK_URL"
	webhookSecretName  = "WEBHOOK_SECRET"
)

// table binds each setting's name to its field.
func (s *Settings) table() []Setting {
	const unlimited = math.MaxInt64
	return []Setting{
		{"OPERATION_ROUTES", "false", "serve the operation routes", boolean(&s.OperationRoutes)},
		{"OPERATION_SLOTS", "1", "operations that may run at once", number(&s.Slots, 1, record.MaxSlots)},
		{"OPERATION_HISTORY_SECONDS", "7776000", "how long an ended operation is kept", seconds(&s.History, 1)},
		{"OPERATION_RESOLUTION_WALK_LIMIT", "256", "commits read in one attempt to settle a publication", number(&s.ResolutionWalkLimit, 1, unlimited)},
		{"OPERATION_ADMISSION_TIMEOUT_SECONDS", "10", "how long a submission waits for a definite answer", seconds(&s.AdmissionTimeout, 1)},
		{"OPERATION_WORKER_ABSENCE_SECONDS", "300", "how long a run waits for a worker", seconds(&s.WorkerAbsence, 1)},
		{gateHoldName, "60", "the gate hold of a request that names none", seconds(&s.Optimize.GateHold, 0)},
		{maxGateHoldName, "300", "the largest gate hold that a request may name", seconds(&s.MaxGateHold, 0)},
		{"OPTIMIZE_RUN_SECONDS", "", "how long an optimize keeps starting tables", seconds(&s.Optimize.RunFor, 1)},
		{"OPTIMIZE_TARGET_FILE_BYTES", "134217728", "the size to merge fragments up to", number(&s.Optimize.TargetFileBytes, maintenance.MinTargetBytes, maintenance.MaxTargetBytes)},
		{"OPTIMIZE_DELETED_PERCENT", "10", "the share of deleted rows at which a large fragment is rewritten", number(&s.Optimize.DeletedPercent, 0, 100)},
		{"OPTIMIZE_ARTIFACT_WRITE_LIMIT_BYTES", "536870912", "the most adjacency artifact that one run writes", number(&s.Optimize.ArtifactBytes, 0, unlimited)},
		{"OPTIMIZE_PLANNING_CONCURRENCY", "8", "tables planned ahead of the one being rewritten", number(&s.Optimize.PlanningConcurrency, 1, 1024)},
		{"OPTIMIZE_MAX_SOURCE_FRAGMENTS", "", "defer a table whose rewrite reads more fragments", ceiling(&s.Optimize.MaxSourceFragments)},
		{"OPTIMIZE_MAX_SOURCE_ROWS", "", "defer a table whose rewrite reads more rows", ceiling(&s.Optimize.MaxSourceRows)},
		{maxSourceBytesName, "", "defer a table whose rewrite reads more bytes", ceiling(&s.Optimize.MaxSourceBytes)},
		{"OPTIMIZE_MAX_BLOB_BYTES", "", "defer a table whose rewrite reads more bytes of blobs", ceiling(&s.Optimize.MaxBlobBytes)},
		{"OPTIMIZE_MAX_INDEX_ROWS", "", "defer a table with more rows to index", ceiling(&s.Optimize.MaxIndexRows)},
		{runSourceBytesName, "", "the most bytes that one run rewrites", ceiling(&s.Optimize.RunSourceBytes)},
		{"OPTIMIZE_PARTIAL", "false", "do the tasks of a table that fit its ceilings, and not defer it whole", boolean(&s.Optimize.Partial)},
		{"WORKER_TASKS", "0", "tasks that one process runs at once, or 0 for one on each core", number(&s.workerTasks, 0, 1024)},
		{"MEMORY_BYTES", "", "the memory for rewrites, loads and exports, if not half of the container's or machine's", number(&s.memoryBytes, 64<<20, 1<<50)},
		{"CLEANUP_GRACE_SECONDS", "86400", "how long cleanup spares a file that no commit reached", seconds(&s.CleanupGrace, 0)},
		{"ICEBERG_ALLOWED_PREFIXES", "", "directories and URLs outside the root where Iceberg tables may have files, with commas between", prefixes(&s.AllowedPrefixes)},
		{"S3_ADDRESSING_STYLE", storage.AddressingAuto, "name a root's bucket in the path or as a virtual host",
			choice(&s.S3Addressing, storage.AddressingAuto, storage.AddressingPath, storage.AddressingVirtual)},
		{"COORDINATION_DATABASE_URL", "", "keep work items and lanes in this PostgreSQL database, not in SQLite", text(&s.Coordination.DatabaseURL)},
		{keyName, "", "the keys that encrypt lane placements: 64 hexadecimal digits each, newest first, with commas between", text(&s.Coordination.Keys)},
		{keyFileName, "", "the file of those keys, if not coordination.key in the state directory", text(&s.Coordination.KeyFile)},
		{"BIND_REQUEST_CONTEXT", "false", "refuse a work item whose context does not name the caller", boolean(&s.BindContext)},
		{tokensFileName, "", "a file with a JSON object of actor to token", text(&s.tokensFile)},
		{tokensJSONName, "", "a JSON object of actor to token", text(&s.tokensJSON)},
		{issuerName, "", "also take the tokens of this OpenID Connect issuer", secureURL(&s.issuer)},
		{audienceName, "", "the audience that those tokens must have", text(&s.audience)},
		{"OIDC_ACTOR_CLAIM", "sub", "the claim that names their actor", text(&s.actorClaim)},
		{webhookURLName, "", "where to post failed operations and tables", text(&s.webhookURL)},
		{webhookSecretName, "", "the key that signs those posts, in base64", text(&s.webhookSecret)},
		{certificateFileName, "", "serve the API over TLS, with the certificate chain in this PEM file", text(&s.certificateFile)},
		{tlsKeyFileName, "", "the PEM file of that certificate's private key", text(&s.tlsKeyFile)},
		{"METRICS_ACTOR", "metrics", "the actor whose token reads /metrics", text(&s.MetricsActor)},
		{"TEMPORAL_UI_URL", "", "where the dashboard's links find Temporal's web UI", webURL(&s.TemporalUI)},
		{"TARGET", "", "the default of --target", text(&s.Target)},
		{"GRAPH", "", "the default of --graph", text(&s.Graph)},
		{"ROOT", "", "the default of --root", text(&s.Root)},
		{"BIND", "127.0.0.1:8080", "the default of a server's --bind", text(&s.Bind)},
		{"BEARER_TOKEN", "", "the token that commands send to a server", text(&s.BearerToken)},
		{"LOG_LEVEL", "info", "debug, info, warn or error", level(&s.LogLevel)},
		{"LOG_FORMAT", "text", "text or json", choice(&s.LogFormat, "text", "json")},
	}
}

func (s *Settings) validate() error {
	if keys := s.Coordination.Keys; keys != "" && s.Coordination.KeyFile != "" {
		return fmt.Errorf("set only one of %s and %s", spell(keyName), spell(keyFileName))
	} else if _, err := seal.Parse(keys); keys != "" && err != nil {
		return fmt.Errorf("%s: %w", spell(keyName), err)
	}
	if s.Optimize.GateHold > s.MaxGateHold {
		return fmt.Errorf("%s is %.0f, above %s, which is %.0f", spell(gateHoldName), s.Optimize.GateHold.Seconds(), spell(maxGateHoldName), s.MaxGateHold.Seconds())
	}
	if table, run := s.Optimize.MaxSourceBytes, s.Optimize.RunSourceBytes; table != nil && run != nil && *table > *run {
		return fmt.Errorf("%s is %d, above the run's budget %s, which is %d", spell(maxSourceBytesName), *table, spell(runSourceBytesName), *run)
	}
	return nil
}

// WorkerTasks is how many tasks one process runs at once.
func (s *Settings) WorkerTasks() int { return cmp.Or(int(s.workerTasks), runtime.GOMAXPROCS(0)) }

// MemoryBytes is the size of the process's memory budget.
func (s *Settings) MemoryBytes() int64 { return cmp.Or(s.memoryBytes, budget.Default()) }

// Webhook returns where webhooks go, or nil if none are sent.
func (s *Settings) Webhook() (*webhook.Receiver, error) {
	if (s.webhookURL == "") != (s.webhookSecret == "") {
		return nil, fmt.Errorf("set both %s and %s, or neither", spell(webhookURLName), spell(webhookSecretName))
	}
	if s.webhookURL == "" {
		return nil, nil
	}
	// The address may hold a secret, so it is checked here, where no message quotes it.
	address, err := url.Parse(s.webhookURL)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("%s: expected an http or https URL", spell(webhookURLName))
	}
	receiver, err := webhook.NewReceiver(s.webhookURL, s.webhookSecret)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spell(webhookSecretName), err)
	}
	return receiver, nil
}
