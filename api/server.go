// Package api is Graphkeep's HTTP front end. Each handler authenticates,
// authorizes, decodes, makes one call and answers with its result.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// The limits on a connection. A stream has no limit as a whole, but must move within stallTimeout.
const (
	headerTimeout  = 10 * time.Second
	bodyTimeout    = 30 * time.Second
	stallTimeout   = 5 * time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	readyTimeout   = 3 * time.Second
)

// Options is what a front end serves.
type Options struct {
	Cluster      *cluster.Cluster
	Operations   *operations.Service
	Autopilot    *autopilot.Service
	Coordination *coordination.Service
	Tokens       access.Authenticator
	Settings     *config.Settings
	Log          *slog.Logger
	// WorkflowsURL is as in contract.Session.
	WorkflowsURL string
}

type server struct{ Options }

// NewServer returns the HTTP server of a front end. The caller gives it a listener.
func NewServer(options Options) *http.Server {
	return &http.Server{
		Handler:           (&server{options}).routes(),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       bodyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	}
}

func init() { gin.SetMode(gin.ReleaseMode) }

// routes serves what contract.Routes declares.
func (s *server) routes() http.Handler {
	router := gin.New()
	router.RedirectTrailingSlash, router.HandleMethodNotAllowed = false, true
	// An escaped slash in an id or a name stays part of it.
	router.UseRawPath = true
	router.Use(s.observe)
	router.NoRoute(s.open(func(*call) error { return fault.NotFound("there is no such route") }))
	router.NoMethod(s.open(func(*call) error {
		return fault.New(contract.CodeMethodNotAllowed, "the route does not take this method")
	}))

	router.GET("/healthz", s.open(func(c *call) error { return c.answer(http.StatusOK, contract.Health{Status: "ok"}) }))
	router.GET("/readyz", s.open(s.ready))
	router.GET("/metrics", s.open(s.serveMetrics))
	router.GET("/openapi.json", s.open(serveOpenAPI))
	router.GET("/graphs", s.authenticated(s.listGraphs))
	router.GET("/session", s.authenticated(s.session))
	router.POST("/cluster/deployments", s.authenticated(s.deploy))

	graph := router.Group("/graphs/:graph")
	graph.POST("/operations/optimize", s.onSite(s.submitOptimize))
	graph.POST("/operations/rewrite", s.onSite(s.submitRewrite))
	graph.POST("/operations/cleanup", s.onSite(s.submitCleanup))
	graph.GET("/operations", s.onSite(s.listOperations))
	graph.GET("/operations/:id", s.authenticated(s.lookupOperation))
	graph.POST("/operations/:id/cancel", s.onSite(s.cancelOperation))
	graph.GET("/history", s.authenticated(s.history))
	graph.GET("/history/:id", s.authenticated(s.recall))
	graph.POST("/schedules", s.onSite(s.createSchedule))
	graph.GET("/schedules", s.onSite(s.listSchedules))
	graph.DELETE("/schedules/:name", s.onSite(s.deleteSchedule))
	graph.POST("/schedules/:name/pause", s.onSite(s.controlSchedule(operations.PauseSchedule)))
	graph.POST("/schedules/:name/resume", s.onSite(s.controlSchedule(operations.ResumeSchedule)))
	graph.POST("/schedules/:name/run", s.onSite(s.controlSchedule(operations.RunSchedule)))
	graph.POST("/optimize/dry-run", s.onSite(s.dryRun))
	graph.GET("/status", s.onSite(s.status))
	graph.GET("/health", s.onSite(s.health))
	graph.GET("/health/:table", s.onSite(s.tableReport))
	graph.GET("/savings", s.onSite(s.savings))
	graph.PUT("/autopilot", s.onSite(s.setAutopilot))
	graph.GET("/autopilot", s.onSite(s.autopilot))
	graph.POST("/verify", s.onSite(s.verify))
	graph.GET("/commits", s.onGraph(s.commits))
	graph.POST("/load", s.onGraph(s.loadFiles))
	graph.POST("/load/ndjson", s.onGraph(s.loadNDJSON))
	graph.POST("/delete", s.onGraph(s.delete))
	graph.POST("/export", s.onGraph(s.export))
	graph.POST("/get", s.onGraph(s.get))
	graph.POST("/neighbors", s.onGraph(s.neighbors))
	graph.POST("/rollback", s.onGraph(s.rollback))
	graph.GET("/schema", s.onGraph(s.schema))
	graph.POST("/artifacts", s.onGraph(s.putArtifact))
	graph.GET("/artifacts/:digest", s.onGraph(s.getArtifact))
	graph.POST("/methods/ApplyMutationBatch", s.onGraph(s.mutate))
	graph.POST("/methods/ReadKnowledge", s.onGraph(s.readPage))
	for _, method := range contract.CoordinationMethods() {
		graph.POST("/methods/"+method.Name, s.onGraph(s.coordinate(method)))
	}
	graph.POST("/methods/GetOperationResult", s.onSite(finishedAs(s, operations.Finished.Result)))
	graph.POST("/methods/GetAnalyticsJob", s.onSite(operationAs(s, operations.AsJob)))
	graph.POST("/methods/GetTraceOutcome", s.onSite(finishedAs(s, operations.Finished.Trace)))
	s.serveIceberg(router)
	serveDashboard(router)
	return router
}

func (s *server) ready(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, readyTimeout)
	defer cancel()
	return c.result(contract.Health{Status: "ready"}, s.Operations.Ready(ctx))
}
