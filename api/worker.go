package api

import (
	"net/http"

	"github.com/graphkeep/graphkeep/internal/metrics"
)

// NewWorkerServer returns the HTTP server of a worker, which has only the routes that report on a process.
func NewWorkerServer(options Options) *http.Server {
	server, routes := NewServer(options), http.NewServeMux()
	for _, path := range []string{"/healthz", "/readyz"} {
		routes.Handle(path, server.Handler)
	}
	routes.Handle("GET /metrics", metrics.Handler())
	server.Handler = routes
	return server
}
