package outside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	hivePort    = "9083"
	hiveBatch   = 100
	dialTimeout = 5 * time.Second
	// hiveValueBytes is the most that an older metastore's database takes in a parameter.
	hiveValueBytes = 4000
)

type hiveClient = metastore.ThriftHiveMetastoreClient

// hiveCatalog is a Hive metastore. A Thrift connection serves one call at a time and is useless after any fault,
// so each call has its own.
type hiveCatalog struct {
	addresses []string
	// user and group are empty unless the settings name them.
	user, group string
}

func openHive(ctx context.Context, p iceberg.Properties) (pointers, error) {
	if isTrue(p["hive.kerberos-authentication"]) {
		return nil, fault.Invalid("a Hive metastore with Kerberos is not supported")
	}
	c := &hiveCatalog{}
	c.user, c.group, _ = strings.Cut(p["ugi"], ":")
	for uri := range strings.SplitSeq(p["uri"], ",") {
		address, err := url.Parse(strings.TrimSpace(uri))
		if err != nil || address.Scheme != "thrift" || address.Hostname() == "" {
			return nil, fault.Invalid("the address of a Hive catalog must be a thrift URL with a host")
		}
		c.addresses = append(c.addresses, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), hivePort)))
	}
	_, err := c.databases(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (*hiveCatalog) close() error { return nil }

// dial connects to the first metastore that answers.
func (c *hiveCatalog) dial(ctx context.Context) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	for _, address := range c.addresses {
		conn, err = dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			return conn, nil
		}
	}
	return nil, unanswered(err)
}

func (c *hiveCatalog) call(ctx context.Context, use func(context.Context, *hiveClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	// Thrift does not watch the context.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	config := &thrift.TConfiguration{}
	transport := thrift.NewTBufferedTransport(thrift.NewTSocketFromConnConf(conn, config), 64<<10)
	protocol := thrift.NewTBinaryProtocolConf(transport, config)
	client := metastore.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol))
	if c.user != "" {
		_, err = client.SetUgi(ctx, c.user, strings.Fields(c.group))
	}
	if err == nil {
		err = use(ctx, client)
	}
	return hiveFault(err)
}

func hiveFault(err error) error {
	_, absent := errors.AsType[*metastore.NoSuchObjectException](err)
	_, noDatabase := errors.AsType[*metastore.UnknownDBException](err)
	_, broken := errors.AsType[thrift.TTransportException](err)
	var raised thrift.TException
	switch {
	case err == nil:
		return nil
	case absent, noDatabase:
		return because(errNotFound, err)
	case broken, isAny(networkFault(err), errUnreachable):
		return unanswered(err)
	case errors.As(err, &raised) && raised.TExceptionType() == thrift.TExceptionTypeProtocol:
		return because(errNotCatalog, err)
	case strings.Contains(err.Error(), "AccessControlException"), strings.Contains(err.Error(), "Permission denied"):
		return because(errForbidden, err)
	}
	return because(errInternal, err)
}

// isUnknownMethod reports whether the metastore is too old for a call. Hive 4 has dropped the older ones.
func isUnknownMethod(err error) bool {
	raised, ok := errors.AsType[thrift.TApplicationException](err)
	return ok && raised.TypeId() == thrift.UNKNOWN_METHOD
}

func (c *hiveCatalog) databases(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, func(ctx context.Context, client *hiveClient) (err error) {
		names, err = client.GetAllDatabases(ctx)
		return err
	})
	return names, err
}

func (c *hiveCatalog) list(ctx context.Context, patiently repeater) ([]table.Identifier, error) {
	var databases []string
	err := patiently(ctx, func() (err error) {
		databases, err = c.databases(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	var ids []table.Identifier
	for _, database := range databases {
		found, err := c.listDatabase(ctx, patiently, database)
		err = skipNamespace(ctx, database, err)
		if err != nil {
			return nil, err
		}
		ids = append(ids, found...)
	}
	return ids, nil
}

func (c *hiveCatalog) listDatabase(ctx context.Context, patiently repeater, name string) ([]table.Identifier, error) {
	read := func(use func(context.Context, *hiveClient) error) error {
		return patiently(ctx, func() error { return c.call(ctx, use) })
	}
	var names []string
	err := read(func(ctx context.Context, client *hiveClient) (err error) {
		names, err = client.GetAllTables(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	var ids []table.Identifier
	for batch := range slices.Chunk(names, hiveBatch) {
		var entries []*metastore.Table
		err := read(func(ctx context.Context, client *hiveClient) (err error) {
			entries, err = getTables(ctx, client, name, batch)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if isIceberg(entry.Parameters) {
				ids = append(ids, table.Identifier{name, entry.TableName})
			}
		}
	}
	return ids, nil
}

func getTables(ctx context.Context, client *hiveClient, database string, names []string) ([]*metastore.Table, error) {
	// A metastore fails the whole batch if it holds one such table that the client does not claim to know.
	knows := &metastore.ClientCapabilities{
		Values: []metastore.ClientCapability{metastore.ClientCapability_INSERT_ONLY_TABLES},
	}
	request := &metastore.GetTablesRequest{DbName: database, TblNames: names, Capabilities: knows}
	answer, err := client.GetTableObjectsByNameReq(ctx, request)
	if isUnknownMethod(err) {
		return client.GetTableObjectsByName(ctx, database, names)
	}
	if err != nil {
		return nil, err
	}
	return answer.Tables, nil
}

func (c *hiveCatalog) entry(ctx context.Context, id table.Identifier) (entry *metastore.Table, err error) {
	if len(id) != 2 {
		return nil, ErrNoTable
	}
	err = c.call(ctx, func(ctx context.Context, client *hiveClient) error {
		request := metastore.NewGetTableRequest()
		request.DbName, request.TblName = id[0], id[1]
		answer, err := client.GetTableReq(ctx, request)
		if isUnknownMethod(err) {
			entry, err = client.GetTable(ctx, id[0], id[1])
		} else if err == nil {
			entry = answer.Table
		}
		return err
	})
	if errors.Is(err, errNotFound) || err == nil && !isIceberg(entry.Parameters) {
		return nil, ErrNoTable
	}
	return entry, err
}

func (c *hiveCatalog) find(ctx context.Context, id table.Identifier) (pointer, error) {
	entry, err := c.entry(ctx, id)
	if err != nil {
		return pointer{}, err
	}
	location := entry.Parameters[locationParameter]
	swap := func(ctx context.Context, next *Table) error {
		return c.swap(ctx, table.Identifier{entry.DbName, entry.TableName}, location, next)
	}
	return pointer{location, swap}, nil
}

// swap takes the lock that Java's and PyIceberg's writers take. It also has the metastore compare the location, which
// newer ones do, and on which writers without locks rely.
func (c *hiveCatalog) swap(ctx context.Context, id table.Identifier, from string, next *Table) error {
	lock := c.newLock(id)
	defer lock.release(ctx)
	entry, err := c.prepare(ctx, lock, from, next)
	// After a passing fault the commit is worth sending again, which a refusal would deny.
	if errors.Is(err, ErrConflict) || isPassing(err) && ctx.Err() == nil {
		return err
	}
	if err != nil {
		return also(ErrRefused, err)
	}
	entry.Parameters = pointedAt(entry.Parameters, next)
	refreshSummary(entry.Parameters, next.Metadata)
	conditions := &metastore.EnvironmentContext{Properties: map[string]string{
		"DO_NOT_UPDATE_STATS": "true", "expected_parameter_key": locationParameter, "expected_parameter_value": from,
	}}
	// To give up early would free the lock while the change is on its way.
	err = c.call(context.WithoutCancel(ctx), func(ctx context.Context, client *hiveClient) error {
		return client.AlterTableWithEnvironmentContext(ctx, id[0], id[1], entry, conditions)
	})
	_, invalid := errors.AsType[*metastore.InvalidOperationException](err)
	switch {
	case err != nil && strings.Contains(err.Error(), "The table has been modified"):
		return fmt.Errorf("%w: %s", ErrConflict, err.Error())
	case invalid:
		return because(errBadRequest, errors.New(err.Error()))
	}
	return err
}

// prepare returns the table's entry, locked and still at from.
func (c *hiveCatalog) prepare(
	ctx context.Context, lock *hiveLock, from string, next *Table,
) (*metastore.Table, error) {
	locks := !strings.EqualFold(next.Metadata.Properties()["engine.hive.lock-enabled"], "false")
	if locks {
		err := lock.acquire(ctx)
		if err != nil {
			return nil, err
		}
	}
	entry, err := c.entry(ctx, lock.table)
	if err != nil {
		return nil, err
	}
	if entry.Parameters[locationParameter] != from {
		return nil, fmt.Errorf("%w: the table is no longer at %s", ErrConflict, from)
	}
	if locks {
		err = lock.confirm(ctx)
	}
	return entry, err
}

// refreshSummary keeps true the parameters in which Java's writers describe the current snapshot. It adds none.
func refreshSummary(parameters map[string]string, metadata table.Metadata) {
	fresh := map[string]string{"snapshot-count": strconv.Itoa(len(metadata.Snapshots()))}
	if current := metadata.CurrentSnapshot(); current != nil {
		var summary iceberg.Properties
		if current.Summary != nil {
			summary = current.Summary.Properties
		}
		text, _ := json.Marshal(summary) // strings always encode
		fresh["current-snapshot-summary"] = string(text)
		fresh["current-snapshot-id"] = strconv.FormatInt(current.SnapshotID, 10)
		fresh["current-snapshot-timestamp-ms"] = strconv.FormatInt(current.TimestampMs, 10)
		fresh["numFiles"] = summary["total-data-files"]
		fresh["numRows"] = summary["total-records"]
		fresh["totalSize"] = summary["total-files-size"]
	}
	for key, value := range fresh {
		_, present := parameters[key]
		switch {
		case value == "" || len(value) > hiveValueBytes:
			delete(parameters, key)
		case present:
			parameters[key] = value
		}
	}
}
