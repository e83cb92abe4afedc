package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
)

// readyPatience is longer than a server takes to say why it is not ready.
const readyPatience = 10 * time.Second

func (a *app) ready() *cobra.Command {
	command := &cobra.Command{
		Use: "ready", Short: "Exit 0 if the front end or worker on this machine is ready", Args: cobra.NoArgs,
		Long:    "This is a container's health check. It asks /readyz on 127.0.0.1, over TLS if the port speaks it.",
		Example: "  graphkeep ready --port 8080",
	}
	port := command.Flags().Uint16("port", 8080, "the `port` of the process's --bind")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		// The settings do not tell which: a worker has the front ends' settings, and never uses TLS.
		err := askReady(ctx, "https", *port)
		if errors.Is(err, http.ErrSchemeMismatch) {
			err = askReady(ctx, "http", *port)
		}
		if err != nil {
			return fmt.Errorf("not ready: %w", err)
		}
		return a.print(contract.Health{Status: "ready"}, func(p page) { p.line("ready") })
	})
	return command
}

func askReady(ctx context.Context, scheme string, port uint16) error {
	address := fmt.Sprintf("%s://127.0.0.1:%d/readyz", scheme, port)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// The certificate is for the service's public name, and this request holds no secret and stays on loopback.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	client := http.Client{
		Transport: transport, Timeout: readyPatience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	answer, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(answer.Body, 512)) // the status says enough without it
	return fmt.Errorf("%s: %s", answer.Status, strings.TrimSpace(string(reason)))
}
