package outside

import (
	"cmp"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// busyMillis is how long SQLite waits for another process's lock.
const busyMillis = 5000

// databaseAddress is a SQLAlchemy URL. Unlike in other URLs, its password may hold a slash, ? or # as it is.
type databaseAddress struct {
	dialect, user, password, host, database string
	options                                 url.Values
}

func parseDatabaseAddress(uri string) (databaseAddress, error) {
	pattern := regexp.MustCompile(`^(\w+)(?:\+\w+)?://(?:([^:/]*)(?::([^@]*))?@)?([^/?@]*)(?:/([^?]*))?(?:\?(.*))?$`)
	parts := pattern.FindStringSubmatch(uri)
	if parts == nil {
		return databaseAddress{}, fault.Invalid("the catalog's address is not a SQLAlchemy URL; " +
			"write an @ in a password as %%40")
	}
	options, err := url.ParseQuery(parts[6])
	if err != nil {
		return databaseAddress{}, fault.Invalid("the options in the catalog's address cannot be read")
	}
	return databaseAddress{
		dialect: strings.ToLower(parts[1]), user: unescaped(parts[2]), password: unescaped(parts[3]),
		host: parts[4], database: parts[5], options: options,
	}, nil
}

// openDatabase makes no connection yet. numbered reports whether placeholders are $1, $2 and so on.
func openDatabase(uri string) (db *sql.DB, numbered bool, err error) {
	address, err := parseDatabaseAddress(uri)
	if err != nil {
		return nil, false, err
	}
	switch address.dialect {
	case "sqlite":
		db, err = address.openSQLite()
	case "postgresql", "postgres":
		numbered = true
		db, err = address.openPostgres()
	case "mysql", "mariadb":
		db, err = address.openMySQL()
	default:
		err = fault.Invalid("the database %s is not supported; Graphkeep supports sqlite, postgresql and mysql",
			quoted(address.dialect))
	}
	return db, numbered, err
}

func (a databaseAddress) openSQLite() (*sql.DB, error) {
	file := a.database
	if isTrue(a.options.Get("uri")) {
		file = unescaped(strings.TrimPrefix(file, "file:"))
	}
	if a.host != "" || file == "" || file == ":memory:" {
		return nil, fault.Invalid("the catalog's address names no SQLite file; " +
			"put three slashes before a relative path, and four in all for an absolute one")
	}
	file, err := filepath.Abs(file)
	if err == nil {
		_, err = os.Stat(file)
	}
	if err != nil {
		return nil, because(errNoDatabase, err)
	}
	// In this mode SQLite never creates the file.
	options := fmt.Sprintf("mode=rw&_pragma=busy_timeout(%d)", busyMillis)
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: options}).String())
}

func (a databaseAddress) openPostgres() (*sql.DB, error) {
	address := url.URL{Scheme: "postgres", Host: a.host, Path: "/" + a.database}
	// libpq takes a plus sign literally.
	address.RawQuery = strings.ReplaceAll(a.options.Encode(), "+", "%20")
	if a.user != "" {
		address.User = url.User(a.user)
	}
	config, err := pgx.ParseConfig(address.String())
	if err != nil {
		return nil, fault.Because(fault.Invalid("the catalog's address is not valid for PostgreSQL"), err)
	}
	config.Password = cmp.Or(a.password, config.Password)
	// Prepared statements do not survive a pooler such as PgBouncer.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return stdlib.OpenDB(*config), nil
}

func (a databaseAddress) openMySQL() (*sql.DB, error) {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.DBName = a.user, a.password, a.database
	config.Logger = &mysql.NopLogger{}
	// On a server that has this off, an update would be answered as done and then rolled back.
	config.Params = map[string]string{"autocommit": "1"}
	host := url.URL{Host: a.host}
	config.Net = "tcp"
	config.Addr = net.JoinHostPort(cmp.Or(host.Hostname(), "localhost"), cmp.Or(host.Port(), "3306"))
	if socket := a.options.Get("unix_socket"); socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	var err error
	config.TLS, err = a.mysqlTLS()
	if err != nil {
		return nil, err
	}
	if config.TLS == nil && !isTrue(a.options.Get("ssl_disabled")) {
		config.TLSConfig = "preferred"
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, errors.Join(fault.Invalid("the catalog's address is not valid for MySQL"), err)
	}
	return sql.OpenDB(connector), nil
}

// mysqlTLS returns nil if the address does not ask for TLS.
func (a databaseAddress) mysqlTLS() (*tls.Config, error) {
	get := a.options.Get
	mode := strings.ToUpper(get("ssl_mode"))
	verifies := get("ssl_ca") != "" || strings.HasPrefix(mode, "VERIFY") ||
		isTrue(get("ssl_verify_cert")) || isTrue(get("ssl_verify_identity"))
	if !verifies && get("ssl_cert") == "" && mode != "REQUIRED" {
		return nil, nil
	}
	config, err := tlsConfig(get("ssl_ca"), get("ssl_cert"), get("ssl_key"))
	if err != nil {
		return nil, err
	}
	config.InsecureSkipVerify = !verifies
	return config, nil
}
