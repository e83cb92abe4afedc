package outside

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const settingsText = `
default-catalog: Lake
catalog:
  Lake:
    URI: https://example.invalid/api
    s3.Secret-Access-Key: 0123
    s3.region: from-file
    rest.sigv4-enabled: True
    header.X-Realm: null
    ssl:
      client:
        cert: /a.pem
  files:
    uri: sqlite:///catalog.db
  aws:
    type: GLUE
`

// withSettings makes the three places in which a file is looked for, and puts each text that is not empty there.
func withSettings(t *testing.T, own, home, working string) {
	place := func(text string) string {
		dir := t.TempDir()
		if text != "" {
			require.NoError(t, os.WriteFile(filepath.Join(dir, settingsFile), []byte(text), 0o600))
		}
		return dir
	}
	t.Setenv("PYICEBERG_HOME", place(own))
	t.Setenv("HOME", place(home))
	t.Chdir(place(working))
}

func resolve(t *testing.T, name string, overrides map[string]string) Settings {
	t.Helper()
	settings, err := Resolve(name, overrides)
	require.NoError(t, err)
	return settings
}

func TestResolveTakesTheFirstFileThenVariablesThenOverrides(t *testing.T) {
	withSettings(t, settingsText, "catalog:\n  other:\n    type: glue\n", "")
	t.Setenv("PYICEBERG_CATALOG__LAKE__S3__REGION", "from-variable")
	t.Setenv("PYICEBERG_CATALOG__LAKE__TOKEN", "from-variable")
	require.Equal(t, Settings{"Lake", iceberg.Properties{
		"type": "rest", "uri": "https://example.invalid/api", "s3.secret-access-key": "0123", "token": "from-flag",
		"s3.region": "from-variable", "rest.sigv4-enabled": "True", "header.x-realm": "null",
		"ssl.client.cert": "/a.pem",
	}}, resolve(t, "", map[string]string{"Token": "from-flag", "uri": ""}))

	_, err := Resolve("other", nil)
	requireTells(t, err, "aws, files, lake")
	require.Contains(t, fault.Public(err).Message, "$PYICEBERG_HOME")
	require.ErrorContains(t, err, os.Getenv("PYICEBERG_HOME"))
}

func TestResolveNeedsNoFile(t *testing.T) {
	withSettings(t, "", "", "")
	require.Equal(t, Settings{"rest", iceberg.Properties{"type": "rest", "uri": "http://h:1", "warehouse": "w"}},
		resolve(t, "http://h:1", map[string]string{"warehouse": "w"}))
	require.Equal(t, "sql", resolve(t, "x", map[string]string{"uri": "mysql+pymysql://h/d"}).Properties["type"])
}

func TestResolveSaysWhatIsWrong(t *testing.T) {
	for words, text := range map[string]string{
		"not valid YAML":     "catalog:\n  lake:\n    token: *" + secret + "\n",
		"not a YAML mapping": secret,
		`"dynamodb" is not`:  "catalog:\n  lake:\n    type: dynamodb\n",
		"have no address":    "catalog:\n  lake:\n    token: " + secret + "\n",
		"cannot be told":     "catalog:\n  lake:\n    uri: oracle://u:" + secret + "@h/d\n",
		"is a Python class":  "catalog:\n  lake:\n    py-catalog-impl: my.Catalog\n",
		"none is configured": "# nothing yet\n",
	} {
		withSettings(t, "", "", text)
		_, err := Resolve("lake", nil)
		requireTells(t, err, words)
	}
	withSettings(t, "", "", "")
	_, err := Resolve("postgresql://u:"+secret+"@h/d", nil)
	requireTells(t, err, "no catalog has the name")
}
