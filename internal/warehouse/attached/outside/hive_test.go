package outside

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/require"
)

// hiveServer is a metastore with db.orders, and a table that is not Iceberg's. It answers one call at a time.
type hiveServer struct {
	metastore.ThriftHiveMetastore
	properties iceberg.Properties

	mu    sync.Mutex
	entry *metastore.Table
	// locks has the agent of each lock, by its id.
	locks map[int64]string
	// waits is how many more times a lock is said to be waiting.
	waits int
	// granted, if set, is called as a lock is granted.
	granted func()
	// drop names a call whose answer is lost.
	drop string
	// older is set for a metastore that lacks the newer calls.
	older bool
}

func newHiveServer(t *testing.T) *hiveServer {
	s := &hiveServer{locks: map[int64]string{}, entry: &metastore.Table{
		DbName: "db", TableName: "orders", Owner: "ann", OwnerType: metastore.PrincipalType_ROLE,
		Parameters: map[string]string{
			tableTypeParameter: "ICEBERG", locationParameter: writeTable(t), "comment": "sales", "snapshot-count": "9",
		},
	}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { s.serve(conn) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		serving.Wait()
	})
	s.properties = iceberg.Properties{"uri": "thrift://" + closedAddress(t) + ",thrift://" + listener.Addr().String()}
	return s
}

func (s *hiveServer) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	ctx := context.Background()
	in := thrift.NewTBinaryProtocolConf(thrift.NewTSocketFromConnConf(conn, nil), nil)
	for {
		name, kind, sequence, err := in.ReadMessageBegin(ctx)
		if err != nil {
			return
		}
		s.mu.Lock()
		processor, answer := metastore.NewThriftHiveMetastoreProcessor(s), thrift.NewTMemoryBuffer()
		if s.older {
			delete(processor.ProcessorMap(), "get_table_req")
			delete(processor.ProcessorMap(), "get_table_objects_by_name_req")
		}
		call := thrift.NewStoredMessageProtocol(in, name, kind, sequence)
		_, _ = processor.Process(ctx, call, thrift.NewTBinaryProtocolConf(answer, nil))
		dropped := s.drop == name
		s.mu.Unlock()
		if dropped {
			return
		}
		_, _ = answer.WriteTo(conn)
	}
}

func (s *hiveServer) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (*hiveServer) GetAllDatabases(context.Context) ([]string, error) { return []string{"db"}, nil }

func (*hiveServer) GetAllTables(context.Context, string) ([]string, error) {
	return []string{"csv", "orders"}, nil
}

func (s *hiveServer) GetTableObjectsByName(context.Context, string, []string) ([]*metastore.Table, error) {
	return []*metastore.Table{{TableName: "csv"}, s.entry}, nil
}

func (s *hiveServer) GetTableObjectsByNameReq(
	ctx context.Context, r *metastore.GetTablesRequest,
) (*metastore.GetTablesResult_, error) {
	tables, err := s.GetTableObjectsByName(ctx, r.DbName, r.TblNames)
	return &metastore.GetTablesResult_{Tables: tables}, err
}

func (s *hiveServer) GetTable(_ context.Context, _, name string) (*metastore.Table, error) {
	if name != "orders" {
		return nil, &metastore.NoSuchObjectException{}
	}
	return s.entry, nil
}

func (s *hiveServer) GetTableReq(
	ctx context.Context, r *metastore.GetTableRequest,
) (*metastore.GetTableResult_, error) {
	entry, err := s.GetTable(ctx, r.DbName, r.TblName)
	return &metastore.GetTableResult_{Table: entry}, err
}

func (s *hiveServer) Lock(ctx context.Context, r *metastore.LockRequest) (*metastore.LockResponse, error) {
	s.locks[7] = r.AgentInfo
	return s.CheckLock(ctx, &metastore.CheckLockRequest{Lockid: 7})
}

func (s *hiveServer) CheckLock(_ context.Context, r *metastore.CheckLockRequest) (*metastore.LockResponse, error) {
	if s.waits > 0 {
		s.waits--
		return &metastore.LockResponse{Lockid: r.Lockid, State: metastore.LockState_WAITING}, nil
	}
	if s.granted != nil {
		s.granted()
	}
	return &metastore.LockResponse{Lockid: r.Lockid, State: metastore.LockState_ACQUIRED}, nil
}

func (s *hiveServer) Heartbeat(_ context.Context, r *metastore.HeartbeatRequest) error {
	if s.locks[r.GetLockid()] == "" {
		return &metastore.NoSuchLockException{}
	}
	return nil
}

func (s *hiveServer) ShowLocks(context.Context, *metastore.ShowLocksRequest) (*metastore.ShowLocksResponse, error) {
	shown := &metastore.ShowLocksResponse{}
	for id, agent := range s.locks {
		shown.Locks = append(shown.Locks, &metastore.ShowLocksResponseElement{Lockid: id, AgentInfo: &agent})
	}
	return shown, nil
}

func (s *hiveServer) Unlock(_ context.Context, r *metastore.UnlockRequest) error {
	delete(s.locks, r.Lockid)
	return nil
}

func (s *hiveServer) AlterTableWithEnvironmentContext(
	_ context.Context, _, _ string, entry *metastore.Table, conditions *metastore.EnvironmentContext,
) error {
	if s.waits > 0 || s.locks[7] == "" {
		return errors.New("the table is not locked")
	}
	if conditions.Properties["expected_parameter_value"] != s.entry.Parameters[locationParameter] {
		return &metastore.MetaException{Message: "The table has been modified"}
	}
	s.entry = entry
	return nil
}

func TestHiveConformsAndKeepsTheRestOfTheEntry(t *testing.T) {
	for _, older := range []bool{false, true} {
		server := newHiveServer(t)
		server.with(func() { server.older, server.waits = older, 2 })
		conform(t, connect(t, server.properties))
		server.with(func() {
			require.Empty(t, server.locks)
			require.Equal(t, "ann", server.entry.Owner)
			require.Equal(t, metastore.PrincipalType_ROLE, server.entry.OwnerType)
			require.Equal(t, "sales", server.entry.Parameters["comment"])
			require.Equal(t, "2", server.entry.Parameters["snapshot-count"])
			require.Len(t, server.entry.Parameters, 5)
		})
	}
}

func TestHiveNeverKeepsItsLock(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(s *hiveServer, cancel func())
		// want is nil if the outcome is unknown.
		want   error
		landed bool
	}{
		"the lock's answer is lost": {func(s *hiveServer, _ func()) { s.drop = "lock" }, nil, false},
		"the change's answer is lost": {func(s *hiveServer, _ func()) {
			s.drop = "alter_table_with_environment_context"
		}, nil, true},
		"the lock expires": {func(s *hiveServer, _ func()) {
			s.granted = func() { delete(s.locks, 7) }
		}, ErrConflict, false},
		"the caller gives up": {func(s *hiveServer, cancel func()) { s.granted = cancel }, ErrRefused, false},
		"another writer was first": {func(s *hiveServer, _ func()) {
			theirs := writeTable(t)
			s.granted = func() { s.entry.Parameters[locationParameter] = theirs }
		}, ErrConflict, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := newHiveServer(t)
			client := connect(t, server.properties)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server.with(func() {
				server.locks[1] = "another agent"
				c.arrange(server, cancel)
			})
			err := client.Commit(ctx, orders, nil, setProperty("k", "v"))
			if c.want == nil {
				requireUnknown(t, err)
			} else {
				require.ErrorIs(t, err, c.want)
			}
			require.Equal(t, c.landed, load(t, client, orders).Metadata.Properties()["k"] == "v")
			server.with(func() { require.Equal(t, map[int64]string{1: "another agent"}, server.locks) })
		})
	}
}

func TestHiveSaysWhatIsWrong(t *testing.T) {
	closed := "thrift://" + closedAddress(t)
	requireTells(t, connectError(t, iceberg.Properties{"uri": closed}), "nothing answered")
	secured := iceberg.Properties{"uri": closed, "hive.kerberos-authentication": "true"}
	requireTells(t, connectError(t, secured), "Kerberos")
}
