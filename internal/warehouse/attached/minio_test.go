package attached_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestACleanupOnMinIODeletesAndWarnsOfKeptVersions(t *testing.T) {
	t.Parallel()
	server := testkit.StartMinIO(t)
	server.NewVersionedBucket(t, "versioned")
	credentials := must(server.Client().Options().Credentials.Retrieve(t.Context()))(t)
	for bucket, warning := range map[string]string{testkit.Bucket: "^$", "versioned": "lifecycle rule"} {
		properties := newSQLite(t)
		properties["warehouse"], properties["s3.endpoint"] = "s3://"+bucket+"/lake", string(server)
		properties["s3.region"] = "us-east-1"
		properties["s3.access-key-id"] = credentials.AccessKeyID
		properties["s3.secret-access-key"] = credentials.SecretAccessKey
		l := openLake(t, properties)
		tb := l.littered("a")
		before, c := l.list(l.root), l.newCleanup()
		outcome := must(c.Run(t.Context()))(t).Outcome
		require.NotZero(t, *outcome.FilesRemoved)
		c.checkCounts(before, outcome)
		require.Regexp(t, warning, outcome.Warning)
		tb.check()
	}
}
