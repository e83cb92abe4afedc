//go:build !slim

package embedded

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/graphkeep/graphkeep/internal/storage"
)

const retention = 30 * 24 * time.Hour

// databaseFormat is kept in SQLite's user_version. Version 1 is Temporal's schema
// 0.11 with visibility schema 0.1. Temporal does not migrate SQLite, so a
// release that brings a newer schema must raise this and migrate in prepareDatabase.
var databaseFormat = storage.Format[struct{}]{Name: "Temporal database", Version: 1}

func sqlConfig(file string) *config.SQL {
	// The name becomes part of a URI.
	return &config.SQL{
		PluginName: sqlite.PluginName, DatabaseName: (&url.URL{Path: file}).EscapedPath(),
		ConnectAttributes: map[string]string{"mode": "rwc"},
	}
}

func prepareDatabase(dir string, keywords []string) (*config.SQL, error) {
	file, err := filepath.Abs(filepath.Join(dir, "temporal.db"))
	if err != nil {
		return nil, err
	}
	if _, err = os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		err = createDatabase(file, keywords)
	}
	var version int
	if err == nil {
		err = withDatabase(file, func(db *sql.DB) error { return db.QueryRow("PRAGMA user_version").Scan(&version) })
	}
	if err != nil {
		return nil, fmt.Errorf("open the Temporal database %s: %w", file, err)
	}
	if version > databaseFormat.Version {
		return nil, databaseFormat.Newer(version)
	}
	database := sqlConfig(file)
	// Power loss may cost the last moments of history, but no fact: those are in the record.
	database.ConnectAttributes["journal_mode"], database.ConnectAttributes["synchronous"] = "wal", "normal"
	database.ConnectAttributes["busy_timeout"] = "10000"
	return database, nil
}

// createDatabase builds the database under another name, so that a crash never leaves half of one.
func createDatabase(file string, keywords []string) error {
	building := file + ".new"
	if err := errors.Join(os.RemoveAll(building), os.RemoveAll(building+"-journal")); err != nil {
		return err
	}
	database := sqlConfig(building)
	database.ConnectAttributes["synchronous"] = "off"
	if err := schema.SetupSchema(database); err != nil {
		return err
	}
	attributes := map[string]enums.IndexedValueType{}
	for _, name := range keywords {
		attributes[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	namespace, err := schema.NewNamespaceConfig(clusterName, Namespace, false, attributes)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := schema.CreateNamespaces(database, namespace); err != nil {
		return err
	}
	// This last write is synchronous, and so flushes the whole file.
	err = withDatabase(building, func(db *sql.DB) error {
		_, err := db.Exec(fmt.Sprintf("PRAGMA user_version = %d", databaseFormat.Version))
		return err
	})
	if err != nil {
		return err
	}
	return os.Rename(building, file)
}

func withDatabase(file string, use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", "file:"+sqlConfig(file).DatabaseName)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}
