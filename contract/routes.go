package contract

import (
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
)

// The media types of bodies.
const (
	MediaJSON   = "application/json"
	MediaNDJSON = "application/x-ndjson"
	MediaForm   = "multipart/form-data"
	MediaBytes  = "application/octet-stream"
)

// Route is one HTTP route of a server. The OpenAPI document and the methods of
// the Python and TypeScript clients are generated from Routes.
type Route struct {
	Name, Verb, Path, Summary string
	// Action is what the policy must permit. Without one, any token will do.
	Action string
	// Open says that no token is needed.
	Open bool
	// Accepts says that the answer is 202 while an operation is in progress.
	Accepts bool
	// Query is a struct of the query's parameters, if there are any.
	Query           reflect.Type
	Request, Result Body
}

// Body is what a request or an answer carries. The zero value is nothing.
type Body struct {
	Media string
	// Type is set for JSON.
	Type reflect.Type
	// MaxBytes is the limit on a request that has one.
	MaxBytes int
}

func takes[T any](maxBytes int) Body { return Body{MediaJSON, reflect.TypeFor[T](), maxBytes} }

func gives[T any]() Body { return takes[T](0) }

// Routes lists every route, with one for each of Methods. The metrics and the Iceberg catalog follow
// specifications of their own, and are not among them. Nor are the dashboard's pages.
func Routes() []Route {
	const graph, limit = "/graphs/{graph}", MaxRequestBytes
	const schedule = graph + "/schedules/{name}"
	envelope, loadQuery := gives[OperationEnvelope](), reflect.TypeFor[LoadQuery]()
	routes := []Route{
		{Name: "Health", Verb: "GET", Path: "/healthz", Open: true, Result: gives[Health](),
			Summary: "Say whether the process is alive."},
		{Name: "Ready", Verb: "GET", Path: "/readyz", Open: true, Result: gives[Health](),
			Summary: "Say whether the server can do its work."},
		{Name: "Openapi", Verb: "GET", Path: "/openapi.json", Open: true, Result: gives[jsontext.Value](),
			Summary: "Read the OpenAPI document."},
		{Name: "Graphs", Verb: "GET", Path: "/graphs", Result: gives[GraphList](),
			Summary: "List the graphs on which the caller holds any action."},
		{Name: "Session", Verb: "GET", Path: "/session", Result: gives[Session](),
			Summary: "Say who the caller is, and what they may do."},
		{Name: "Apply", Verb: "POST", Path: "/cluster/deployments", Action: "config_manage", Request: takes[DeploymentRequest](MaxDocumentBytes), Result: gives[DeploymentResult](),
			Summary: "Make the cluster what the request declares."},

		{Name: "SubmitOptimize", Verb: "POST", Path: graph + "/operations/optimize", Action: "maintain", Request: takes[OptimizeRequest](limit), Result: envelope, Accepts: true,
			Summary: "Submit an optimize under an id that the caller chose."},
		{Name: "SubmitRewrite", Verb: "POST", Path: graph + "/operations/rewrite", Action: "maintain", Request: takes[RewriteRequest](limit), Result: envelope, Accepts: true,
			Summary: "Submit a rewrite of some tables under an id that the caller chose."},
		{Name: "SubmitCleanup", Verb: "POST", Path: graph + "/operations/cleanup", Action: "reclaim", Request: takes[CleanupRequest](limit), Result: envelope, Accepts: true,
			Summary: "Submit a cleanup under an id that the caller chose."},
		{Name: "Operations", Verb: "GET", Path: graph + "/operations", Action: kindAction, Result: gives[OperationList](),
			Summary: "List the retained operations, newest first."},
		{Name: "Lookup", Verb: "GET", Path: graph + "/operations/{id}", Action: kindAction, Result: envelope,
			Summary: "Read an operation's record."},
		{Name: "Cancel", Verb: "POST", Path: graph + "/operations/{id}/cancel", Action: kindAction, Result: envelope, Accepts: true,
			Summary: "Ask an operation to stop at its next safe boundary."},
		{Name: "History", Verb: "GET", Path: graph + "/history", Action: kindAction,
			Query: reflect.TypeFor[HistoryQuery](), Result: gives[HistoryPage](),
			Summary: "List the ended operations, newest first."},
		{Name: "Recall", Verb: "GET", Path: graph + "/history/{id}", Action: kindAction, Result: envelope,
			Summary: "Read an operation's record, also if only the history has it."},
		{Name: "DryRun", Verb: "POST", Path: graph + "/optimize/dry-run", Action: "maintain", Request: takes[DryRunRequest](limit), Result: gives[DryRun](),
			Summary: "Report what an optimize would do."},

		{Name: "CreateSchedule", Verb: "POST", Path: graph + "/schedules", Action: kindAction, Request: takes[ScheduleRequest](limit), Result: gives[Schedule](),
			Summary: "Submit an operation at set times, as the caller."},
		{Name: "Schedules", Verb: "GET", Path: graph + "/schedules", Action: kindAction, Result: gives[ScheduleList](),
			Summary: "List the schedules, with their last firings."},
		{Name: "DeleteSchedule", Verb: "DELETE", Path: schedule, Action: kindAction, Result: gives[DeletedSchedule](),
			Summary: "Delete a schedule. An operation that it submitted goes on."},
		{Name: "PauseSchedule", Verb: "POST", Path: schedule + "/pause", Action: kindAction, Result: gives[Schedule](),
			Summary: "Keep a schedule from firing."},
		{Name: "ResumeSchedule", Verb: "POST", Path: schedule + "/resume", Action: kindAction,
			Result: gives[Schedule](), Summary: "Let a paused schedule fire again."},
		{Name: "RunSchedule", Verb: "POST", Path: schedule + "/run", Action: kindAction, Result: gives[Schedule](),
			Summary: "Fire a schedule now, as its creator, even if it is paused."},

		{Name: "SetAutopilot", Verb: "PUT", Path: graph + "/autopilot", Action: "maintain",
			Request: takes[AutopilotRequest](limit), Result: gives[Autopilot](),
			Summary: "Turn the autopilot on, as the caller, or off. With cleanup it needs reclaim too."},
		{Name: "Autopilot", Verb: "GET", Path: graph + "/autopilot", Action: "read or maintain",
			Query: reflect.TypeFor[AutopilotQuery](), Result: gives[Autopilot](),
			Summary: "Say what the autopilot will do next, and why the rest waits."},
		{Name: "Savings", Verb: "GET", Path: graph + "/savings", Action: kindAction,
			Query: reflect.TypeFor[SavingsQuery](), Result: gives[Savings](),
			Summary: "Add up what the operations of a period have done."},

		{Name: "GraphHealth", Verb: "GET", Path: graph + "/health", Action: "read",
			Query: reflect.TypeFor[HealthQuery](), Result: gives[GraphHealth](),
			Summary: "Score the graph's tables, from their metadata."},
		{Name: "TableReport", Verb: "GET", Path: graph + "/health/{table}", Action: "read",
			Result: gives[TableReport](), Summary: "Describe one table's files, partitions, snapshots and settings."},
		{Name: "Status", Verb: "GET", Path: graph + "/status", Action: "read", Result: gives[Status](),
			Summary: "Describe the graph's tables."},
		{Name: "Verify", Verb: "POST", Path: graph + "/verify", Action: "read", Request: takes[VerifyRequest](limit), Result: gives[Verification](),
			Summary: "Check the tables against their files, and write nothing."},
		{Name: "Log", Verb: "GET", Path: graph + "/commits", Action: "read",
			Query: reflect.TypeFor[LogQuery](), Result: gives[CommitList](),
			Summary: "List the retained commits, newest first."},
		{Name: "LoadFiles", Verb: "POST", Path: graph + "/load", Action: "change", Query: loadQuery, Request: Body{Media: MediaForm}, Result: gives[LoadResult](),
			Summary: "Load each part of a form as a file."},
		{Name: "Load", Verb: "POST", Path: graph + "/load/ndjson", Action: "change", Query: loadQuery, Request: Body{Media: MediaNDJSON}, Result: gives[LoadResult](),
			Summary: "Load rows, one on each line."},
		{Name: "Delete", Verb: "POST", Path: graph + "/delete", Action: "change", Request: takes[DeleteRequest](limit), Result: gives[DeleteResult](),
			Summary: "Remove rows by id in one commit."},
		{Name: "Export", Verb: "POST", Path: graph + "/export", Action: "export", Request: takes[ExportRequest](limit), Result: Body{Media: MediaNDJSON},
			Summary: "Stream the rows of one commit as load lines."},
		{Name: "Get", Verb: "POST", Path: graph + "/get", Action: "read", Request: takes[GetRequest](limit), Result: gives[jsontext.Value](),
			Summary: "Read one row as a load line."},
		{Name: "Neighbors", Verb: "POST", Path: graph + "/neighbors", Action: "read", Request: takes[NeighborsRequest](limit), Result: gives[Neighbors](),
			Summary: "List the far end of each of a node's edges."},
		{Name: "Rollback", Verb: "POST", Path: graph + "/rollback", Action: "change",
			Request: takes[RollbackRequest](limit), Result: gives[RollbackResult](),
			Summary: "Give tables the rows that they had at an earlier commit, in a new one."},
		{Name: "Schema", Verb: "GET", Path: graph + "/schema", Action: "read", Result: gives[GraphSchema](),
			Summary: "Read the graph's node and edge types."},
		{Name: "PutArtifact", Verb: "POST", Path: graph + "/artifacts", Action: "change",
			Query: reflect.TypeFor[ArtifactQuery](), Request: Body{Media: MediaBytes, MaxBytes: MaxArtifactBytes},
			Result: gives[Artifact](), Summary: "Store a payload, for a mutation to name by its digest."},
		{Name: "GetArtifact", Verb: "GET", Path: graph + "/artifacts/{digest}", Action: "change",
			Result: Body{Media: MediaBytes}, Summary: "Read an artifact."},
	}
	for _, m := range Methods() {
		routes = append(routes, Route{
			Name: m.Name, Verb: "POST", Path: graph + "/methods/" + m.Name, Summary: m.Summary, Action: m.Action,
			Request: Body{MediaJSON, m.Request, MaxMethodBytes}, Result: Body{Media: MediaJSON, Type: m.Result},
		})
	}
	return routes
}
