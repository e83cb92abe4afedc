package testkit

import (
	"bytes"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

// Command is one thing for a client in another language to do. It decodes Body as
// Type and then encodes it again or, if there is a Call, sends it to graph "g".
type Command struct {
	Type  string `json:"type"`
	Body  []byte `json:"body"`
	Call  string `json:"call"`
	URL   string `json:"url"`
	Token string `json:"token"`
}

// Reply is what came of a Command. Error is the class of the error, and Detail
// the path of a violation or the code of a refusal.
type Reply struct {
	Result string `json:"result"`
	Error  string `json:"error"`
	Detail string `json:"detail"`
}

// Driver carries out commands in order.
type Driver func(t testing.TB, commands ...Command) []Reply

// Clients returns the Python and the TypeScript client, as .ci/clients installs them. It skips the test elsewhere.
func Clients(t testing.TB) map[string]Driver {
	t.Helper()
	dir := os.Getenv("GRAPHKEEP_TEST_CLIENTS")
	if dir == "" {
		t.Skip("this test needs the installed clients: run .ci/clients")
	}
	return map[string]Driver{
		"python":     driver([]string{"PYTHONPATH=" + filepath.Join(dir, "site-packages")}, Tool(t, "python"), filepath.Join(dir, "python", "tests", "driver.py")),
		"typescript": driver(nil, "node", filepath.Join(dir, "driver.mjs")),
	}
}

//go:embed testdata/schema.py
var schemaScript string

// SchemaValidator returns an independent validator of JSON Schema. A command's Type is a JSON pointer into the file.
func SchemaValidator(t testing.TB, file string) Driver {
	return driver(nil, Tool(t, "python"), "-c", schemaScript, file)
}

func driver(env []string, program string, args ...string) Driver {
	return func(t testing.TB, commands ...Command) (replies []Reply) {
		t.Helper()
		var stdin, stderr bytes.Buffer
		for _, command := range commands {
			require.NoError(t, json.MarshalWrite(&stdin, command))
			stdin.WriteByte('\n')
		}
		process := exec.CommandContext(t.Context(), program, args...)
		process.Env, process.Stdin, process.Stderr = append(os.Environ(), env...), &stdin, &stderr
		stdout, err := process.Output()
		require.NoError(t, err, "%s", &stderr)
		for line := range bytes.Lines(stdout) {
			replies = append(replies, Reply{})
			require.NoError(t, json.Unmarshal(line, &replies[len(replies)-1]))
		}
		require.Len(t, replies, len(commands))
		return replies
	}
}
