package system

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// pyIceberg runs a step of the PyIceberg script against a server, as the writer.
// The server's AWS variables, if it has any, become the client's settings for S3.
func pyIceberg[T any](t *testing.T, server *served, step ...string) T {
	t.Helper()
	settings := map[string]string{"uri": server.API + "/iceberg", "token": tokenOf("writer"), "warehouse": "g"}
	forS3 := map[string]string{
		"AWS_ENDPOINT_URL_S3": "s3.endpoint", "AWS_REGION": "s3.region",
		"AWS_ACCESS_KEY_ID": "s3.access-key-id", "AWS_SECRET_ACCESS_KEY": "s3.secret-access-key",
	}
	for _, variable := range server.command.Env {
		if name, value, _ := strings.Cut(variable, "="); forS3[name] != "" {
			settings[forS3[name]] = value
		}
	}
	encoded, err := json.Marshal(settings)
	require.NoError(t, err)
	return parse[T](t, string(testkit.Python(t, "testdata/iceberg_client.py", append([]string{string(encoded)}, step...)...)))
}

// toured is what the script's tour of the catalog saw.
type toured struct {
	People     []string `json:"people"`
	Refusal    string   `json:"refusal"`
	Registered []string `json:"registered"`
}

func outcomesByKey(tables []contract.TableOutcome) map[string]contract.TableOutcome {
	byKey := map[string]contract.TableOutcome{}
	for _, table := range tables {
		byKey[table.TypeKey] = table
	}
	return byKey
}

func TestPyIcebergUsesTheCatalog(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "python")
	root, outside := newRoot(t, 1), t.TempDir()
	settings := []string{"GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES=" + outside, "GRAPHKEEP_CLEANUP_GRACE_SECONDS=0"}
	server := serveRoot(t, root, settings)
	operator := shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + server.API)

	tour := pyIceberg[toured](t, server, "tour", "file://"+outside)
	require.Equal(t, []string{"p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9"}, tour.People)
	require.Contains(t, tour.Refusal, "belongs to the graph's schema")

	// A command on the root reads outside it only under its own setting.
	direct := shell{t: t}.with("GRAPHKEEP_TARGET=" + root)
	barred := direct.try("optimize", "--tables", "tour:back")
	require.Contains(t, barred.stdout+barred.stderr, "GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES")
	require.Contains(t, direct.with(settings...).run("optimize", "--dry-run", "--tables", "tour:back"), "rewrite 3 small")

	type reading struct {
		Head       []string `json:"head"`
		Tag        []string `json:"tag"`
		Fragments  int      `json:"fragments"`
		Partitions int      `json:"partitions"`
		Snapshots  int      `json:"snapshots"`
		Operation  string   `json:"operation"`
	}
	before := pyIceberg[reading](t, server, "write")
	require.Len(t, before.Head, 40*6-8-1-5)
	require.Len(t, before.Tag, 25*6)
	require.Greater(t, before.Fragments, 100)

	outcomes := outcomesByKey(runJSON[contract.OperationEnvelope](operator, "optimize").Operation.Outcome.Tables)
	require.Equal(t, contract.TableOptimized, outcomes["shop:orders"].Outcome, outcomes["shop:orders"].Detail)
	require.Equal(t, contract.TableOptimized, outcomes["tour:back"].Outcome, outcomes["tour:back"].Detail)
	require.Equal(t, contract.TableOptimized, outcomes["tour:v1"].Outcome, outcomes["tour:v1"].Detail)
	operator.run("cleanup", "--keep", "1", "--confirm")

	after := pyIceberg[reading](t, server, "read")
	require.Equal(t, before.Head, after.Head)
	require.Equal(t, before.Tag, after.Tag)
	require.Equal(t, "replace", after.Operation)
	require.Equal(t, 2, after.Snapshots, "the head and the tag")
	// The first spec has three partitions, and the second six. The delete copied older rows of two regions to the second, with a null.
	const partitions = 3 + 6 + 2
	require.Equal(t, []int{partitions, partitions, partitions}, []int{before.Partitions, after.Partitions, after.Fragments})
}

func TestPyIcebergUsesTheCatalogOnS3(t *testing.T) {
	t.Parallel()
	// The allowed prefix holds the root, as it will where one bucket has everything.
	root, bucket := testkit.NewS3Root(), "s3://"+testkit.Bucket
	settings := append(testkit.StartS3(t).Env(), "GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES="+bucket, "GRAPHKEEP_CLEANUP_GRACE_SECONDS=0")
	direct := shell{t: t, env: settings}.with("GRAPHKEEP_TARGET=" + root)
	direct.run("init", "--graph", "g", "--schema", writeFile(t, t.TempDir(), "schema.yaml", testSchema))
	direct.feed(testRows(0, 2)).run("load", "-")
	server := serveRoot(t, root, settings, "--state-dir", t.TempDir())

	tour := pyIceberg[toured](t, server, "tour", bucket+"/lake")
	require.Equal(t, []string{"p0", "p1"}, tour.People)
	require.Len(t, tour.Registered, 18)
	require.Regexp(t, `tour:back +optimized +3 +1`, direct.run("optimize", "--tables", "tour:back"))
	direct.run("cleanup", "--keep", "1", "--confirm")
	require.Equal(t, tour.Registered, pyIceberg[[]string](t, server, "reread"))

	for _, location := range []string{root + "/cluster.json", strings.Replace(root, "s3:", "s3a:", 1) + "/cluster.json"} {
		answer := server.send("writer", "POST", "/iceberg/v1/g/namespaces/tour/register", `{"name":"t2","metadata-location":"`+location+`"}`)
		require.Contains(t, answer.body, "is in the root")
	}
}
