package attached_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// registry does to a catalog what Graphkeep never does.
type registry interface {
	createNamespace(ctx context.Context, namespace string) error
	register(ctx context.Context, id table.Identifier, metadataLocation string) error
	// drop leaves the table's files.
	drop(ctx context.Context, id table.Identifier) error
}

func openRegistry(t *testing.T, name string, properties iceberg.Properties) registry {
	switch {
	case properties["type"] == "glue":
		return openGlue(t, properties)
	case strings.HasPrefix(properties["uri"], "http"):
		catalog, err := rest.NewCatalog(t.Context(), name, properties["uri"], rest.WithOAuthToken(properties["token"]))
		require.NoError(t, err)
		return restRegistry{catalog}
	}
	return openSQL(t, name, properties["uri"])
}

func newSQLite(t *testing.T) iceberg.Properties {
	directory := t.TempDir()
	return iceberg.Properties{
		"type": "sql", "uri": "sqlite:///" + filepath.Join(directory, "catalog.db"),
		"warehouse": "file://" + filepath.Join(directory, "warehouse"),
	}
}

type sqlRegistry struct {
	db   *sql.DB
	name string
}

func openSQL(t *testing.T, name, uri string) registry {
	address, err := url.Parse(uri)
	require.NoError(t, err)
	dialect, _, _ := strings.Cut(address.Scheme, "+")
	driver, source := "sqlite", strings.TrimPrefix(address.Path, "/")+"?_pragma=busy_timeout(30000)"
	switch dialect {
	case "postgresql":
		address.Scheme = dialect
		driver, source = "pgx", address.String()
	case "mysql":
		driver, source = dialect, fmt.Sprintf("%s@tcp(%s)%s", address.User, address.Host, address.Path)
	}
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	_, err = db.ExecContext(t.Context(), `CREATE TABLE IF NOT EXISTS iceberg_tables (
		catalog_name VARCHAR(255) NOT NULL,
		table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
		previous_metadata_location VARCHAR(1000), PRIMARY KEY (catalog_name, table_namespace, table_name))`)
	require.NoError(t, err)
	return sqlRegistry{db, name}
}

// execute spells the values out, since each database has its own placeholders.
func (r sqlRegistry) execute(ctx context.Context, statement string, values ...any) error {
	_, err := r.db.ExecContext(ctx, fmt.Sprintf(statement, values...))
	return err
}

func (sqlRegistry) createNamespace(context.Context, string) error { return nil }

func (r sqlRegistry) register(ctx context.Context, id table.Identifier, location string) error {
	return r.execute(ctx, "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) "+
		"VALUES ('%s', '%s', '%s', '%s')", r.name, id[0], id[1], location)
}

func (r sqlRegistry) drop(ctx context.Context, id table.Identifier) error {
	return r.execute(ctx, "DELETE FROM iceberg_tables WHERE table_namespace = '%s' AND table_name = '%s'",
		id[0], id[1])
}

type restRegistry struct{ *rest.Catalog }

func (r restRegistry) createNamespace(ctx context.Context, namespace string) error {
	return r.CreateNamespace(ctx, icebergcatalog.ToIdentifier(namespace), iceberg.Properties{})
}

func (r restRegistry) register(ctx context.Context, id table.Identifier, location string) error {
	_, err := r.RegisterTable(ctx, id, location)
	return err
}

func (r restRegistry) drop(ctx context.Context, id table.Identifier) error {
	return r.DropTable(ctx, id)
}

type glueRegistry struct{ client *glue.Client }

func openGlue(t *testing.T, properties iceberg.Properties) registry {
	require.NotEmpty(t, properties["glue.endpoint"], "the tests use only a stand-in for Glue")
	static := func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{
			AccessKeyID: properties["glue.access-key-id"], SecretAccessKey: properties["glue.secret-access-key"],
		}, nil
	}
	return glueRegistry{glue.New(glue.Options{
		BaseEndpoint: new(properties["glue.endpoint"]), Region: properties["glue.region"],
		Credentials: aws.CredentialsProviderFunc(static),
	})}
}

func (r glueRegistry) createNamespace(ctx context.Context, namespace string) error {
	input := &glue.CreateDatabaseInput{DatabaseInput: &types.DatabaseInput{Name: &namespace}}
	_, err := r.client.CreateDatabase(ctx, input)
	return err
}

func (r glueRegistry) register(ctx context.Context, id table.Identifier, location string) error {
	_, err := r.client.CreateTable(ctx, &glue.CreateTableInput{DatabaseName: &id[0], TableInput: &types.TableInput{
		Name: &id[1], TableType: new("EXTERNAL_TABLE"),
		Parameters: map[string]string{"table_type": "ICEBERG", "metadata_location": location},
	}})
	return err
}

func (r glueRegistry) drop(ctx context.Context, id table.Identifier) error {
	_, err := r.client.DeleteTable(ctx, &glue.DeleteTableInput{DatabaseName: &id[0], Name: &id[1]})
	return err
}

// objectIO gives iceberg-go the files of an object store, without the libraries that its own way there needs.
type objectIO struct {
	ctx    context.Context
	locate storage.Locator
}

func (o objectIO) Open(location string) (icebergio.File, error) {
	store, key, err := o.locate(o.ctx, location)
	if err != nil {
		return nil, err
	}
	data, err := store.Read(o.ctx, key)
	if err != nil {
		return nil, err
	}
	file, err := fstest.MapFS{"object": {Data: data}}.Open("object")
	return fetched{bytes.NewReader(data), file}, err
}

type fetched struct {
	*bytes.Reader
	described fs.File
}

func (f fetched) Stat() (fs.FileInfo, error) { return f.described.Stat() }

func (fetched) Close() error { return nil }

func (o objectIO) Remove(location string) error {
	return storage.EachStore(o.ctx, o.locate, []string{location}, storage.Objects.Delete)
}

func (o objectIO) WriteFile(location string, data []byte) error {
	store, key, err := o.locate(o.ctx, location)
	if err != nil {
		return err
	}
	return storage.Write(o.ctx, store, key, data)
}

func (o objectIO) Create(location string) (icebergio.FileWriter, error) {
	return &upload{files: o, location: location}, nil
}

type upload struct {
	bytes.Buffer
	files    objectIO
	location string
	closed   bool
}

func (u *upload) Close() error {
	if u.closed {
		return nil
	}
	u.closed = true
	return u.files.WriteFile(u.location, u.Bytes())
}

func readAll(t *testing.T, files icebergio.IO, location string) []byte {
	t.Helper()
	file, err := files.Open(location)
	require.NoError(t, err)
	data, err := io.ReadAll(file)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return data
}
