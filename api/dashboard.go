package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/graphkeep/graphkeep/internal/dashboard"
)

// serveDashboard needs no token: the pages hold no data, and ask the API for it.
func serveDashboard(router *gin.Engine) {
	methods := []string{http.MethodGet, http.MethodHead}
	router.Match(methods, "/ui/*file", gin.WrapH(dashboard.Handler()))
	for _, path := range []string{"/", "/ui"} {
		router.Match(methods, path, func(g *gin.Context) {
			// It is relative, so that it holds behind a proxy's prefix.
			g.Header("Location", "ui/")
			g.Status(http.StatusFound)
		})
	}
}
