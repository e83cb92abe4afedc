package generate

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../../.."

func load(t *testing.T) *Declarations {
	d, err := Load(checkout)
	require.NoError(t, err)
	return d
}

func trusted() ed25519.PublicKey { return developmentKey().Public().(ed25519.PublicKey) }

// generated returns a directory with fresh artifacts and a baseline, which pass the gate.
func generated(t *testing.T, d *Declarations) string {
	root := t.TempDir()
	require.NoError(t, d.Write(root, developmentKey()))
	require.NoError(t, d.Release(root))
	return root
}

func edit(t *testing.T, root, name, old, replacement string) {
	content, err := os.ReadFile(filepath.Join(root, name))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(content), old), "%s does not hold %s", name, old)
	require.NoError(t, write(root, name, []byte(strings.Replace(string(content), old, replacement, 1))))
}

func TestTheCommittedArtifactsPassTheGate(t *testing.T) {
	key, err := TrustedKey(os.Getenv("CONTRACT_TRUSTED_KEY"))
	require.NoError(t, err)
	require.NoError(t, load(t).Gate(checkout, key))
}

func TestTheGateCatchesAnEditOfAnyArtifact(t *testing.T) {
	t.Parallel()
	d := load(t)
	root := generated(t, d)
	require.NoError(t, d.Gate(root, trusted()))
	files, err := d.artifacts()
	require.NoError(t, err)
	for name, content := range files {
		require.NoError(t, write(root, name, append(content, ' ')))
	}
	edited := d.Gate(root, trusted())
	for name, content := range files {
		require.ErrorContains(t, edited, name+" does not have the digest in the receipt")
		edit(t, root, receiptFile, name+`": "`+digest(content), name+`": "`+digest(append(content, ' ')))
	}
	coveredUp := d.Gate(root, trusted())
	for name := range files {
		require.ErrorContains(t, coveredUp, name+" is not what the declarations generate")
	}
}

func TestTheGateCatchesATamperedVectorAndAnotherSigner(t *testing.T) {
	t.Parallel()
	d := load(t)
	root := generated(t, d)
	edit(t, root, vectorsFile, `"valid":false`, `"valid":true`)
	require.ErrorContains(t, d.Gate(root, trusted()), "not signed by the trusted key")

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	require.NoError(t, write(root, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	key, err := SigningKey(filepath.Join(root, "key.pem"))
	require.NoError(t, err)
	require.NoError(t, d.Write(root, key))
	require.NoError(t, d.Gate(root, public))
	require.EqualError(t, d.Gate(root, trusted()), vectorsFile+" is not signed by the trusted key\nto regenerate the artifacts, run: go generate ./...")
	_, err = TrustedKey(filepath.Join(root, "key.pem"))
	require.ErrorContains(t, err, "does not hold an ed25519 public key")
}

// This edits a copy of the Go declarations, and runs the commands that a developer would.
func TestTheGateCatchesChangedDeclarations(t *testing.T) {
	if testing.Short() {
		t.Skip("this runs the compiler")
	}
	t.Parallel()
	d := load(t)
	root := generated(t, d)
	require.NoError(t, os.RemoveAll(filepath.Join(root, "contract")))
	require.NoError(t, os.CopyFS(filepath.Join(root, "contract"), os.DirFS(filepath.Join(checkout, "contract"))))
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(checkout, name))
		require.NoError(t, err)
		require.NoError(t, write(root, name, content))
	}
	run := func(args ...string) (string, error) {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = root, append(os.Environ(), "CONTRACT_SIGNING_KEY=", "CONTRACT_TRUSTED_KEY=")
		output, err := command.CombinedOutput()
		return string(output), err
	}
	gate := func(findings ...string) string {
		output, err := run("run", "./contract/internal/cmd/contractgen", "gate")
		require.Error(t, err)
		for _, finding := range findings {
			require.Contains(t, output, finding)
		}
		return output
	}

	edit(t, root, "contract/graph.go", "type Health struct {", "type Health struct {\nExtra bool `json:\"extra\"`")
	edit(t, root, "contract/graph.go", `json:"graph_id"`, `json:"name"`)
	edit(t, root, "contract/context.go", `json:"client_epoch"`, `json:"client_epoch,omitzero"`)
	edit(t, root, "contract/context.go", "Version2", "Version1")
	gate("Health.extra is declared, and not in the artifacts",
		"GraphInfo.name is declared, and not in the artifacts", "GraphInfo.graph_id is in the artifacts, and not declared",
		`PlacementRouteRequest.client_epoch is declared as {"name":"client_epoch","optional":true`,
		`RequestContext.schema_version is declared as {"name":"schema_version","shape":{"kind":"string","const":"1"}}`)

	output, err := run("generate", "./...")
	require.NoError(t, err, output)
	output = gate("breaks a released client: GraphInfo.graph_id was removed", "breaks a released client: RequestContext.schema_version has another version")
	require.NotRegexp(t, "regenerate|Health", output)

	// The copy is now another revision, whose artifacts agree with each other and are well signed.
	err = d.Gate(root, trusted())
	require.ErrorContains(t, err, "the receipt is of other declarations")
	require.NotRegexp(t, "digest in the receipt|signed", err.Error())
}
