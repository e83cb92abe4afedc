//go:build !slim

package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/csrf"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
)

// startUI serves the UI's routes from a server of our own, since the UI's lets nothing check a request first.
func startUI(temporalAddress string, listener net.Listener, options Options) (stop func() error, err error) {
	settings, err := config.NewConfigProviderWithRefresh(&config.Config{
		TemporalGRPCAddress: temporalAddress, EnableUI: true, DefaultNamespace: Namespace,
		// Each of these would call an outside host: one from the browser, and one from this process.
		DisableNewsFetch: true, NotifyOnNewVersion: false,
	})
	if err != nil {
		return nil, fmt.Errorf("configure the Temporal web UI: %w", err)
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, fmt.Errorf("open the Temporal web UI's files: %w", err)
	}
	routes := echo.New()
	routes.Pre(onlyLoopbackHosts(hostOf(options.UIBind)))
	routes.Use(middleware.Recover(), middleware.Gzip(), middleware.Secure(), csrf.EnsureTokenCookie(false),
		middleware.CSRFWithConfig(csrf.MiddlewareConfig(settings, false)))
	err = errors.Join(route.SetAPIRoutes(routes, settings, nil), route.SetUIRoutes(routes, "", assets, settings))
	if err != nil {
		return nil, fmt.Errorf("start the Temporal web UI: %w", err)
	}
	route.SetHealthRoute(routes)
	route.SetRenderRoute(routes, "/")
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error("the Temporal web UI stopped", "error", err)
		}
	}()
	return server.Close, nil
}

// onlyLoopbackHosts keeps out a web page whose own name has been made to resolve to this machine.
// It also takes the name that the operator bound the UI to.
func onlyLoopbackHosts(bound string) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			host := hostOf(c.Request().Host)
			if address, _ := netip.ParseAddr(host); address.IsLoopback() || host == "localhost" || host == bound {
				return next(c)
			}
			return c.String(http.StatusMisdirectedRequest,
				"The UI answers only to localhost and loopback addresses.\n")
		}
	}
}

func hostOf(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }
