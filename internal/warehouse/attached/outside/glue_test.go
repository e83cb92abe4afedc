package outside

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// glueServer has db.orders, a table that is not Iceberg's, and a database that may not be listed.
type glueServer struct {
	properties iceberg.Properties
	// onUpdate, if set, stands before each update.
	onUpdate atomic.Pointer[restHook]
	updates  atomic.Int64

	mu      sync.Mutex
	entry   members
	version int
}

func newGlueServer(t *testing.T) *glueServer {
	s := &glueServer{}
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"Name":"orders","Owner":"ann","Description":"sales",
		"TableType":"EXTERNAL_TABLE","Retention":3,"StorageDescriptor":{"InputFormat":"theirs",
		"Columns":[{"Name":"n","Type":"bigint","Comment":"written in Glue"}]},
		"Parameters":{"table_type":"ICEBERG","metadata_location":%q,"team":"a"}}`, writeTable(t)), &s.entry))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") == "AWSGlue.UpdateTable" {
			s.updates.Add(1)
			if hook := s.onUpdate.Load(); hook != nil {
				(*hook)(w, r, s)
				return
			}
		}
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.properties = iceberg.Properties{
		"type": "glue", "glue.endpoint": server.URL, "client.region": "eu-west-1",
		"glue.access-key-id": "id", "glue.secret-access-key": secret,
	}
	return s
}

func glueError(w http.ResponseWriter, code string) {
	w.WriteHeader(http.StatusBadRequest)
	_, _ = fmt.Fprintf(w, `{"__type":%q,"message":"no"}`, code)
}

func (s *glueServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var input struct {
		DatabaseName, Name, NextToken, VersionID string
		TableInput                               members
	}
	_ = json.NewDecoder(r.Body).Decode(&input)
	entry := maps.Clone(s.entry)
	entry["VersionId"] = fmt.Appendf(nil, `"%d"`, s.version)
	text, _ := json.Marshal(entry)
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."); {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential=id/"):
		glueError(w, "UnrecognizedClientException")
	case action == "GetDatabases":
		_, _ = fmt.Fprint(w, `{"DatabaseList":[{"Name":"closed"},{"Name":"db"}]}`)
	case input.DatabaseName == "closed":
		glueError(w, "AccessDeniedException")
	case action == "GetTables" && input.NextToken == "":
		_, _ = fmt.Fprint(w, `{"TableList":[{"Name":"csv"}],"NextToken":"more"}`)
	case action == "GetTables":
		_, _ = fmt.Fprintf(w, `{"TableList":[%s]}`, text)
	case action == "GetTable" && input.Name == "orders":
		_, _ = fmt.Fprintf(w, `{"Table":%s}`, text)
	case action != "UpdateTable":
		glueError(w, "EntityNotFoundException")
	case input.VersionID != strconv.Itoa(s.version):
		glueError(w, "ConcurrentModificationException")
	default:
		s.entry = input.TableInput
		s.version++
		_, _ = fmt.Fprint(w, "{}")
	}
}

func TestGlueConformsAndKeepsTheRestOfTheEntry(t *testing.T) {
	server := newGlueServer(t)
	before := server.entry
	conform(t, connect(t, server.properties))
	server.mu.Lock()
	defer server.mu.Unlock()
	for name, value := range before {
		if name != "Parameters" {
			require.JSONEq(t, string(value), string(server.entry[name]), name)
		}
	}
	var old, parameters map[string]string
	require.NoError(t, json.Unmarshal(before["Parameters"], &old))
	require.NoError(t, json.Unmarshal(server.entry["Parameters"], &parameters))
	require.Equal(t, old[locationParameter], parameters[previousParameter])
	require.Equal(t, "a", parameters["team"])
	require.Len(t, parameters, len(old)+1)
}

func TestGlueCommitIsSentOnceAndJudgedByItsAnswer(t *testing.T) {
	server := newGlueServer(t)
	client := connect(t, server.properties)
	commit := func(value string, hook restHook) error {
		server.onUpdate.Store(&hook)
		server.updates.Store(0)
		err := client.Commit(t.Context(), orders, nil, setProperty("k", value))
		require.EqualValues(t, 1, server.updates.Load())
		return err
	}
	failing := func(code string) restHook {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { glueError(w, code) }
	}
	require.ErrorIs(t, commit("v", failing("ConcurrentModificationException")), ErrConflict)
	require.ErrorIs(t, commit("v", failing("AccessDeniedException")), ErrRefused)
	for _, code := range []string{"OperationTimeoutException", "InternalServiceException", "NewException"} {
		requireUnknown(t, commit("v", failing(code)))
	}
	requireUnknown(t, commit("unanswered", dropAnswer))
	require.Equal(t, "unanswered", load(t, client, orders).Metadata.Properties()["k"])

	// The file of a commit that landed must survive whatever the answer says.
	for _, code := range []string{"ConcurrentModificationException", "AccessDeniedException"} {
		require.Error(t, commit(code, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			glueError(w, code)
		}))
		require.Equal(t, code, load(t, client, orders).Metadata.Properties()["k"])
	}
}

func TestGlueSaysWhatIsWrong(t *testing.T) {
	server := newGlueServer(t)
	for words, change := range map[string]iceberg.Properties{
		"credential is missing, wrong": {"glue.access-key-id": "other"},
		"needs both":                   {"glue.secret-access-key": ""},
		"needs a region":               {"client.region": ""},
		"nothing answered":             {"glue.endpoint": "http://" + closedAddress(t)},
	} {
		properties := maps.Clone(server.properties)
		maps.Copy(properties, change)
		requireTells(t, connectError(t, properties), words)
	}
}
