package embedded

import (
	"log/slog"
	"net/netip"
	"strings"

	"github.com/temporalio/ui-server/v2/server"
	"github.com/temporalio/ui-server/v2/server/config"
	options "github.com/temporalio/ui-server/v2/server/server_options"
)

func startUI(temporalAddress string, bind netip.AddrPort, log *slog.Logger) (stop func() error) {
	address := bind.String()
	ui := server.NewServer(options.WithConfigProvider(&config.Config{
		TemporalGRPCAddress: temporalAddress,
		// The UI joins these with a colon, so an IPv6 host keeps its brackets.
		Host: address[:strings.LastIndexByte(address, ':')], Port: int(bind.Port()),
		EnableUI: true, DefaultNamespace: Namespace, HideLogs: true,
		// Each of these would call an outside host: one from the browser, and one from this process.
		DisableNewsFetch: true, NotifyOnNewVersion: false,
		CORS: config.CORS{CookieInsecure: true},
	}))
	go func() {
		if err := ui.Start(); err != nil {
			log.Error("the Temporal web UI stopped", "error", err)
		}
	}()
	return func() error {
		ui.Stop()
		return nil
	}
}
