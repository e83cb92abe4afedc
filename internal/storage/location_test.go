package storage_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

func TestNormal(t *testing.T) {
	const azure = "abfss://c@account.dfs.core.windows.net/A%20b"
	for normal, spellings := range map[string][]string{
		"/":            {"file:///", "file:/", "//"},
		"/a b/%41/.x":  {"file:///a b/%41/.x/", "FILE:/a b/%41/.x", "file://localhost/a b/%41/.x", "/a b//./%41/.x"},
		"/a/../b":      {"file:/a/../b"},
		"s3://b":       {"s3a://b/", "S3N://b"},
		"s3://b/A//#?": {"s3a://b/A//#?//"},
		"gs://b/k":     {"gcs://b/k/", "GS://b/k"},
		"abfss://c/k":  {"abfs://c/k"},
		azure:          {"wasb://c@Account.blob.core.windows.net/A%20b", azure + "/"},

		"": nil, "relative/": nil, "file://host/a/": nil, "file:a": nil,
		"HDFS://n/a/": nil, "s3:/b/": nil, "s3://": nil,
	} {
		for _, spelling := range append(spellings, normal) {
			require.Equal(t, normal, storage.Normal(spelling), spelling)
		}
	}
}
