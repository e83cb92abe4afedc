package testkit

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/require"
)

// MinIODomain is the name under which a test's MinIO takes buckets as virtual hosts. It resolves nowhere.
const MinIODomain = "minio.test"

// StartMinIO starts an empty MinIO on one directory. It skips the test as Tool does.
func StartMinIO(t testing.TB) S3 {
	t.Helper()
	d := newDaemon(t, "minio")
	d.env = []string{
		"MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey, "MINIO_DOMAIN=" + MinIODomain,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off",
	}
	port := freePorts(t, 1)[0]
	d.args = []string{"server", "--address", "127.0.0.1:" + port, "data"}
	return startS3(d, port)
}

// NewVersionedBucket makes a bucket that keeps the versions of its objects.
func (s S3) NewVersionedBucket(t testing.TB, name string) {
	t.Helper()
	_, err := s.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	require.NoError(t, err)
	enabled := &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled}
	input := &s3.PutBucketVersioningInput{Bucket: &name, VersioningConfiguration: enabled}
	_, err = s.Client().PutBucketVersioning(t.Context(), input)
	require.NoError(t, err)
}
