package outside

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	statementTimeout = 30 * time.Second
	// sqlConnections is few, because the database is somebody else's.
	sqlConnections = 4

	whereTable = " WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?"
)

// sqlCatalog is the table iceberg_tables, as Java's JdbcCatalog and PyIceberg's SqlCatalog keep it.
type sqlCatalog struct {
	db   *sql.DB
	name string
	// numbered is set for a database whose placeholders are $1, $2 and so on.
	numbered bool
	// noViews is a condition. It is empty for the older schema, which has no views and no iceberg_type.
	noViews string
}

func openSQL(ctx context.Context, settings Settings) (pointers, error) {
	db, numbered, err := openDatabase(settings.Properties["uri"])
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(sqlConnections)
	db.SetMaxIdleConns(sqlConnections)
	db.SetConnMaxIdleTime(time.Minute)
	c := &sqlCatalog{db: db, name: settings.Name, numbered: numbered}
	err = c.inspect(ctx)
	if err == nil {
		err = c.checkName(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return c, nil
}

func (c *sqlCatalog) inspect(ctx context.Context) error {
	rows, err := c.db.QueryContext(ctx, "SELECT * FROM iceberg_tables WHERE 1 = 0")
	if err != nil {
		return sqlFault(err)
	}
	columns, err := rows.Columns()
	if slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, "iceberg_type") }) {
		c.noViews = " AND (iceberg_type = 'TABLE' OR iceberg_type IS NULL)"
	}
	return sqlFault(errors.Join(err, rows.Close()))
}

// checkName tells a catalog that is configured under the wrong name from one that is empty.
func (c *sqlCatalog) checkName(ctx context.Context) error {
	for _, rows := range []string{"iceberg_tables", "iceberg_namespace_properties"} {
		own, err := c.query(ctx, "SELECT catalog_name FROM "+rows+" WHERE catalog_name = ? LIMIT 1", c.name)
		if len(own) > 0 {
			return nil
		}
		if err != nil && !isAny(err, errNoSchema, errForbidden) {
			return err
		}
	}
	others, err := c.query(ctx, "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY catalog_name LIMIT 20")
	if err != nil || len(others) == 0 {
		return err
	}
	names := slices.Concat(others...)
	for i, name := range names {
		names[i] = quoted(name)
	}
	return fault.Invalid("the database has no tables under the catalog name %s, only under %s; "+
		"a SQL catalog must have the name that its writers use", quoted(c.name), strings.Join(names, ", "))
}

func (c *sqlCatalog) spell(statement string) string {
	for n := 1; c.numbered && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", fmt.Sprintf("$%d", n), 1)
	}
	return statement
}

// query returns rows of text, none of which may be null.
func (c *sqlCatalog) query(ctx context.Context, statement string, args ...any) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	rows, err := c.db.QueryContext(ctx, c.spell(statement), args...)
	if err != nil {
		return nil, sqlFault(err)
	}
	defer func() { _ = rows.Close() }() // rows.Err has what matters
	columns, err := rows.Columns()
	var all [][]string
	for err == nil && rows.Next() {
		row, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		err = rows.Scan(targets...)
		all = append(all, row)
	}
	err = errors.Join(err, rows.Err())
	if err != nil {
		return nil, sqlFault(err)
	}
	return all, nil
}

func (c *sqlCatalog) list(ctx context.Context, patiently repeater) ([]table.Identifier, error) {
	statement := "SELECT table_namespace, table_name FROM iceberg_tables" +
		" WHERE catalog_name = ? AND metadata_location IS NOT NULL" + c.noViews
	var rows [][]string
	err := patiently(ctx, func() (err error) {
		rows, err = c.query(ctx, statement, c.name)
		return err
	})
	ids := make([]table.Identifier, len(rows))
	for i, row := range rows {
		ids[i] = append(strings.Split(row[0], "."), row[1])
	}
	return ids, err
}

func (c *sqlCatalog) find(ctx context.Context, id table.Identifier) (pointer, error) {
	namespace, name := strings.Join(id[:len(id)-1], "."), id[len(id)-1]
	statement := "SELECT metadata_location FROM iceberg_tables" + whereTable + " AND metadata_location IS NOT NULL"
	rows, err := c.query(ctx, statement+c.noViews, c.name, namespace, name)
	if err != nil {
		return pointer{}, err
	}
	if len(rows) == 0 {
		return pointer{}, ErrNoTable
	}
	location := rows[0][0]
	swap := func(ctx context.Context, next *Table) error {
		return c.swap(ctx, namespace, name, location, next.MetadataLocation)
	}
	return pointer{location, swap}, nil
}

func (c *sqlCatalog) swap(ctx context.Context, namespace, name, from, to string) error {
	statement := "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?" +
		whereTable + " AND metadata_location = ?"
	result, err := c.db.ExecContext(ctx, c.spell(statement), to, from, c.name, namespace, name, from)
	if err != nil {
		return sqlFault(err)
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return fmt.Errorf("%w: the table is no longer at %s", ErrConflict, from)
	}
	return err
}

func (c *sqlCatalog) close() error { return c.db.Close() }

// sqlFault names the condition behind a driver's error.
func sqlFault(err error) error {
	var condition fault.Condition
	if answer, ok := errors.AsType[*sqlite.Error](err); ok {
		condition = sqliteCondition(answer)
	}
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		condition = postgresCondition(answer.Code)
	}
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		condition = mysqlCondition(answer.Number)
	}
	switch {
	case err == nil:
		return nil
	case condition != "":
		return because(condition, err)
	case isAny(err, driver.ErrBadConn, mysql.ErrInvalidConn, pgconn.ErrConnClosed):
		return because(errUnreachable, err)
	}
	return networkFault(err)
}

func sqliteCondition(err *sqlite.Error) fault.Condition {
	// The higher bits only add detail.
	switch err.Code() & 0xff {
	case sqlitecodes.SQLITE_BUSY, sqlitecodes.SQLITE_LOCKED:
		return errBusy
	case sqlitecodes.SQLITE_CANTOPEN:
		return errNoDatabase
	case sqlitecodes.SQLITE_READONLY, sqlitecodes.SQLITE_PERM:
		return errForbidden
	case sqlitecodes.SQLITE_NOTADB:
		return errNoSchema
	}
	if strings.Contains(err.Error(), "no such table") {
		return errNoSchema
	}
	return errInternal
}

func postgresCondition(state string) fault.Condition {
	switch {
	case state == "3D000": // invalid_catalog_name
		return errNoDatabase
	case state == "42P01": // undefined_table
		return errNoSchema
	case state == "42501", state == "25006": // insufficient_privilege, read_only_sql_transaction
		return errForbidden
	case hasAnyPrefix(state, "28"): // invalid authorization
		return errCredential
	case hasAnyPrefix(state, "22"): // a value does not fit its column
		return errBadRequest
	case hasAnyPrefix(state, "40", "55P03"): // rolled back, lock_not_available
		return errBusy
	case hasAnyPrefix(state, "08", "53", "57"): // connection lost, out of resources, starting or stopping
		return errOverloaded
	}
	return errInternal
}

func mysqlCondition(number uint16) fault.Condition {
	switch number {
	case 1049: // unknown database
		return errNoDatabase
	case 1046, 1146: // no database selected, no such table
		return errNoSchema
	case 1045, 1698: // access denied for the user
		return errCredential
	case 1044, 1142, 1143, 1290: // access denied to a database, table or column; read-only server
		return errForbidden
	case 1406: // a value does not fit its column
		return errBadRequest
	case 1205, 1213: // lock wait timeout, deadlock
		return errBusy
	case 1040, 1053, 1203: // too many connections, shutting down
		return errOverloaded
	}
	return errInternal
}
