package outside

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestSQLiteConforms(t *testing.T) {
	uri, _ := newSQLite(t, writeTable(t))
	conform(t, connect(t, iceberg.Properties{"uri": uri}))
}
