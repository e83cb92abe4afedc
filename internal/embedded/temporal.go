//go:build !slim

package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"

	"github.com/graphkeep/graphkeep/internal/embedded/ports"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	clusterName = "active"
	storeName   = "sqlite"
)

// Start returns once the server takes requests.
func Start(options Options) (_ *Server, err error) {
	s := &Server{}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	if err := os.MkdirAll(options.StateDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the state directory: %w", err)
	}
	// SQLite would fail later, in words that do not name the disk.
	err = storage.CheckRoom(options.StateDir)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(options.StateDir, "temporal.lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the state directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another server is using %s; stop it, "+
			"or share an external Temporal with --temporal", options.StateDir)
	}
	s.stops = append(s.stops, lock.Close)

	database, err := prepareDatabase(options.StateDir, options.Keywords)
	if err != nil {
		return nil, err
	}
	var ui net.Listener
	if options.UIBind != NoUI {
		if ui, err = listen(options.UIBind); err != nil {
			return nil, err
		}
		s.UIAddress = ui.Addr().String()
		s.stops = append(s.stops, func() error {
			_ = ui.Close() // the UI may have closed it
			return nil
		})
	}
	const anyPort = "127.0.0.1:0"
	addresses, err := reserve(options.Bind, anyPort, anyPort, anyPort)
	if err != nil {
		return nil, err
	}
	s.Address = addresses[0].String()
	server, err := newServer(database, options.Log, map[primitives.ServiceName]netip.AddrPort{
		primitives.FrontendService: addresses[0], primitives.HistoryService: addresses[1],
		primitives.MatchingService: addresses[2], primitives.WorkerService: addresses[3],
	})
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the embedded Temporal: %w", err)
	}
	s.stops = append(s.stops, server.Stop)
	if ui == nil {
		return s, nil
	}
	stopUI, err := startUI(s.Address, ui, options)
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, stopUI)
	return s, nil
}

// reserve resolves addresses to distinct free ports. Temporal opens
// its own listeners, and ends the process if that fails.
func reserve(binds ...string) ([]netip.AddrPort, error) {
	addresses := make([]netip.AddrPort, len(binds))
	for i, bind := range binds {
		listener, err := listen(bind)
		if err != nil {
			return nil, err
		}
		if addresses[i], err = ports.Keep(listener); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

func listen(bind string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", bind)
	if err != nil || !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address and port, "+
			"and the embedded Temporal and its UI have no login", bind)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --temporal-bind or --ui-bind", err)
	}
	return listener, nil
}

func newServer(
	database *config.SQL, log *slog.Logger, addresses map[primitives.ServiceName]netip.AddrPort,
) (temporal.Server, error) {
	frontend := addresses[primitives.FrontendService]
	settings := &config.Config{
		// Temporal gives up its start after twice MaxJoinDuration, or 15 seconds, which a busy machine exceeds.
		Global: config.Global{Membership: config.Membership{
			BroadcastAddress: frontend.Addr().String(), MaxJoinDuration: 2 * time.Minute,
		}},
		Persistence: config.Persistence{
			DefaultStore: storeName, VisibilityStore: storeName, NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{storeName: {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend.String()},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: frontend.String()},
		Services:            map[string]config.Service{},
	}
	hosts := map[primitives.ServiceName]static.Hosts{}
	for service, address := range addresses {
		rpc := config.RPC{GRPCPort: int(address.Port()), BindOnIP: address.Addr().String()}
		settings.Services[string(service)] = config.Service{RPC: rpc}
		hosts[service] = static.SingleLocalHost(address.String())
	}
	return temporal.NewServer(
		temporal.WithConfig(settings),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(logger{log}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper {
			return authorization.NewNoopClaimMapper()
		}),
		temporal.WithDynamicConfigClient(dynamicSettings),
	)
}

var dynamicSettings = dynamicconfig.StaticClient{
	// Left on, Temporal reports to its makers' version service at startup and every day.
	dynamicconfig.EnableServerVersionCheck.Key(): false,
	// The newer matcher paces tasks by the wall clock, so a clock that is set back holds every step up for as long.
	dynamicconfig.MatchingUseNewMatcher.Key(): false,
	// A few runs at a time need no partitions, and each step waits for the transfer queue's next poll.
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
	dynamicconfig.TransferProcessorMaxPollRPS.Key():         1000,
}
