package outside

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

type (
	gcsSettings   struct{}
	azureSettings struct{}
)

func openGlue(context.Context, *stores, iceberg.Properties) (pointers, error) {
	return nil, fault.Invalid("Glue is not supported yet")
}

func openHive(context.Context, iceberg.Properties) (pointers, error) {
	return nil, fault.Invalid("Hive is not supported yet")
}

func (*stores) openGCS(context.Context, string, access) (storage.Objects, error) {
	return nil, fault.Invalid("GCS is not supported yet")
}

func (*stores) openAzure(string, access) (storage.Objects, error) {
	return nil, fault.Invalid("Azure is not supported yet")
}
