package outside

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// gluePage is the most that Glue lists at once.
const gluePage = 100

// The parameters by which Glue and Hive know an Iceberg table.
const (
	tableTypeParameter = "table_type"
	locationParameter  = "metadata_location"
	previousParameter  = "previous_metadata_location"
)

func isIceberg(parameters map[string]string) bool {
	return strings.EqualFold(parameters[tableTypeParameter], "iceberg") && parameters[locationParameter] != ""
}

// pointedAt returns a table's parameters with the next metadata location, and all else as it was.
func pointedAt(parameters map[string]string, next *Table) map[string]string {
	changed := maps.Clone(parameters)
	changed[previousParameter] = parameters[locationParameter]
	changed[locationParameter] = next.MetadataLocation
	return changed
}

type glueCatalog struct {
	client *glue.Client
	// id is nil for the account's own catalog.
	id          *string
	skipArchive bool
}

func openGlue(ctx context.Context, stores *stores, p iceberg.Properties) (pointers, error) {
	loaded, err := stores.awsConfig(ctx, awsSettingsFor("glue", p))
	if err != nil {
		return nil, err
	}
	if loaded.Region == "" {
		return nil, fault.Invalid("Glue needs a region; set glue.region or AWS_REGION")
	}
	client := glue.NewFromConfig(loaded, func(o *glue.Options) {
		if endpoint := withScheme(p["glue.endpoint"]); endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.Credentials = catalogCredentials{o.Credentials}
		// The SDK would repeat an update whose answer was lost, and report the conflict with its own first copy.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	})
	c := &glueCatalog{client: client, skipArchive: isTrue(p.Get("glue.skip-archive", "true"))}
	if p["glue.id"] != "" {
		c.id = new(p["glue.id"])
	}
	_, err = client.GetDatabases(ctx, &glue.GetDatabasesInput{CatalogId: c.id, MaxResults: new(int32(1))})
	switch err = glueFault(err); {
	case errors.Is(err, errForbidden):
		// The credential is known, and may have rights to single tables.
	case errors.Is(err, errNotFound):
		return nil, fault.Because(fault.Invalid("Glue has no such catalog; check glue.id and the address"), err)
	case err != nil:
		return nil, err
	}
	return c, nil
}

func (*glueCatalog) close() error { return nil }

func (c *glueCatalog) list(ctx context.Context, patiently repeater) ([]table.Identifier, error) {
	var ids []table.Identifier
	input := &glue.GetDatabasesInput{CatalogId: c.id, MaxResults: new(int32(gluePage))}
	pages := glue.NewGetDatabasesPaginator(c.client, input, func(o *glue.GetDatabasesPaginatorOptions) {
		o.StopOnDuplicateToken = true
	})
	for pages.HasMorePages() {
		var page *glue.GetDatabasesOutput
		err := patiently(ctx, func() (err error) {
			page, err = pages.NextPage(ctx)
			return glueFault(err)
		})
		if err != nil {
			return nil, err
		}
		for _, database := range page.DatabaseList {
			name := aws.ToString(database.Name)
			found, err := c.listDatabase(ctx, patiently, name)
			err = skipNamespace(ctx, name, err)
			if err != nil {
				return nil, err
			}
			ids = append(ids, found...)
		}
	}
	return ids, nil
}

func (c *glueCatalog) listDatabase(ctx context.Context, patiently repeater, name string) ([]table.Identifier, error) {
	var ids []table.Identifier
	input := &glue.GetTablesInput{CatalogId: c.id, DatabaseName: &name, MaxResults: new(int32(gluePage))}
	pages := glue.NewGetTablesPaginator(c.client, input, func(o *glue.GetTablesPaginatorOptions) {
		o.StopOnDuplicateToken = true
	})
	for pages.HasMorePages() {
		var page *glue.GetTablesOutput
		err := patiently(ctx, func() (err error) {
			page, err = pages.NextPage(ctx)
			return glueFault(err)
		})
		if err != nil {
			return nil, err
		}
		for _, entry := range page.TableList {
			if isGlueTable(&entry) {
				ids = append(ids, table.Identifier{name, aws.ToString(entry.Name)})
			}
		}
	}
	return ids, nil
}

// isGlueTable is false for a resource link, which is a second name for a table.
func isGlueTable(entry *types.Table) bool {
	return entry != nil && entry.TargetTable == nil && isIceberg(entry.Parameters)
}

func (c *glueCatalog) find(ctx context.Context, id table.Identifier) (pointer, error) {
	if len(id) != 2 {
		return pointer{}, ErrNoTable
	}
	answer, err := c.client.GetTable(ctx, &glue.GetTableInput{CatalogId: c.id, DatabaseName: &id[0], Name: &id[1]})
	_, absent := errors.AsType[*types.EntityNotFoundException](err)
	if absent || err == nil && !isGlueTable(answer.Table) {
		return pointer{}, ErrNoTable
	}
	if err != nil {
		return pointer{}, glueFault(err)
	}
	swap := func(ctx context.Context, next *Table) error { return c.swap(ctx, id[0], answer.Table, next) }
	return pointer{answer.Table.Parameters[locationParameter], swap}, nil
}

func (c *glueCatalog) swap(ctx context.Context, database string, entry *types.Table, next *Table) error {
	if aws.ToString(entry.VersionId) == "" {
		return also(ErrRefused, fault.Condition("Glue gave no version of the table, so a commit could undo another"))
	}
	_, err := c.client.UpdateTable(ctx, &glue.UpdateTableInput{
		CatalogId: c.id, DatabaseName: &database, VersionId: entry.VersionId, SkipArchive: &c.skipArchive,
		// Glue drops whatever an update leaves out.
		TableInput: &types.TableInput{
			Name: entry.Name, Description: entry.Description, Owner: entry.Owner, TableType: entry.TableType,
			LastAccessTime: entry.LastAccessTime, LastAnalyzedTime: entry.LastAnalyzedTime, Retention: entry.Retention,
			StorageDescriptor: entry.StorageDescriptor, PartitionKeys: entry.PartitionKeys,
			ViewOriginalText: entry.ViewOriginalText, ViewExpandedText: entry.ViewExpandedText,
			Parameters: pointedAt(entry.Parameters, next),
		},
	})
	if _, overtaken := errors.AsType[*types.ConcurrentModificationException](err); overtaken {
		return also(ErrConflict, err)
	}
	return glueFault(err)
}

var glueConditions = map[string]fault.Condition{
	"UnrecognizedClientException":          errCredential,
	"InvalidSignatureException":            errCredential,
	"IncompleteSignature":                  errCredential,
	"InvalidClientTokenId":                 errCredential,
	"ExpiredTokenException":                errCredential,
	"AccessDeniedException":                errForbidden,
	"EntityNotFoundException":              errNotFound,
	"InvalidInputException":                errBadRequest,
	"ValidationException":                  errBadRequest,
	"ResourceNumberLimitExceededException": errBadRequest,
	"ThrottlingException":                  errOverloaded,
	"OperationTimeoutException":            errOverloaded,
	"InternalServiceException":             errInternal,
}

func glueFault(err error) error {
	if err == nil || errors.Is(err, errNoCredential) {
		return err
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok && glueConditions[answer.ErrorCode()] != "" {
		// AWS quotes the whole request, with its session token, when it rejects a signature.
		words, _, _ := strings.Cut(err.Error(), "\n")
		return because(glueConditions[answer.ErrorCode()], errors.New(words))
	}
	if _, unsent := errors.AsType[*smithyhttp.RequestSendError](err); unsent {
		return unanswered(err)
	}
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case !answered || answer.HTTPStatusCode() == 0:
		return networkFault(err)
	case answer.HTTPStatusCode() == http.StatusOK:
		// The answer broke off.
		return unanswered(err)
	case answer.HTTPStatusCode() == http.StatusBadRequest:
		// Glue gives this status to timeouts too, so with an unknown code it proves nothing.
		return because(errInternal, err)
	}
	return because(statusCondition(answer.HTTPStatusCode()), err)
}
