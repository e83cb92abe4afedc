package outside

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestRESTConforms(t *testing.T) {
	conform(t, connect(t, iceberg.Properties{"uri": newRESTServer(t, orders).URL}))
}
