package outside

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// restServer is a small REST catalog that decodes names as Java's does, with a plus sign for a space.
type restServer struct {
	*httptest.Server
	requests atomic.Int64
	hook     atomic.Pointer[restHook]

	mu     sync.Mutex
	config serverConfig
	vend   func() storageAnswer
	// tables is keyed by the levels of a name, joined by separator.
	tables map[string]table.Metadata
}

const separator = "\x1f"

// restHook may answer a request itself, or pass it on.
type restHook func(w http.ResponseWriter, r *http.Request, server http.Handler)

func newRESTServer(t *testing.T, ids ...table.Identifier) *restServer {
	s := newUnstartedRESTServer(t, ids...)
	s.Start()
	return s
}

func newUnstartedRESTServer(t *testing.T, ids ...table.Identifier) *restServer {
	s := &restServer{tables: map[string]table.Metadata{}, vend: func() storageAnswer { return storageAnswer{} }}
	s.config.Overrides = iceberg.Properties{"prefix": "wh"}
	for _, id := range ids {
		metadata, err := table.ParseMetadataString(metadataAt("s3://bucket/" + id[len(id)-1]))
		require.NoError(t, err)
		s.tables[strings.Join(id, separator)] = metadata
	}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if hook := s.hook.Load(); hook != nil {
			(*hook)(w, r, s)
		} else {
			s.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *restServer) intercept(hook restHook) { s.hook.Store(&hook) }

func refuseWith(w http.ResponseWriter, status int, kind, message string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"error":{"type":%q,"message":%q,"code":%d}}`, kind, message, status)
}

func answerWith(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

type wireName struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

type wirePage struct {
	Namespaces  [][]string `json:"namespaces,omitempty"`
	Identifiers []wireName `json:"identifiers,omitempty"`
	Next        string     `json:"next-page-token,omitempty"`
}

func (s *restServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, routed := strings.CutPrefix(r.URL.EscapedPath(), "/v1/wh/namespaces")
	parts := strings.Split(rest, "/")
	for i := range parts {
		parts[i], _ = url.QueryUnescape(parts[i])
	}
	switch {
	case r.URL.Path == "/v1/config":
		answerWith(w, s.config)
	case routed && len(parts) == 1:
		s.list(w, r, r.URL.Query().Get("parent"), false)
	case routed && len(parts) == 3:
		s.list(w, r, parts[1], true)
	case routed && len(parts) == 4:
		s.serveTable(w, r, parts[1]+separator+parts[3])
	default:
		http.NotFound(w, r)
	}
}

// list answers with one name a page.
func (s *restServer) list(w http.ResponseWriter, r *http.Request, parent string, tables bool) {
	if parent != "" {
		parent += separator
	}
	var names []string
	for key := range s.tables {
		below, inside := strings.CutPrefix(key, parent)
		child, _, nested := strings.Cut(below, separator)
		if inside && nested != tables {
			names = append(names, parent+child)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	at, _ := strconv.Atoi(r.URL.Query().Get("pageToken"))
	var page wirePage
	if at < len(names) {
		id := strings.Split(names[at], separator)
		page = wirePage{[][]string{id}, []wireName{{id[:len(id)-1], id[len(id)-1]}}, strconv.Itoa(at + 1)}
	}
	answerWith(w, page)
}

func (s *restServer) serveTable(w http.ResponseWriter, r *http.Request, key string) {
	if s.tables[key] == nil {
		refuseWith(w, http.StatusNotFound, "NoSuchTableException", "no such table")
		return
	}
	if r.Method == http.MethodPost && !s.commit(w, r, key) {
		return
	}
	answerWith(w, struct {
		Location string         `json:"metadata-location"`
		Metadata table.Metadata `json:"metadata"`
		storageAnswer
	}{s.tables[key].Location() + "/metadata/1.metadata.json", s.tables[key], s.vend()})
}

func (s *restServer) commit(w http.ResponseWriter, r *http.Request, key string) (landed bool) {
	var commit struct {
		Identifier   wireName           `json:"identifier"`
		Requirements table.Requirements `json:"requirements"`
		Updates      table.Updates      `json:"updates"`
	}
	err := json.NewDecoder(r.Body).Decode(&commit)
	if err != nil || strings.Join(append(commit.Identifier.Namespace, commit.Identifier.Name), separator) != key {
		refuseWith(w, http.StatusBadRequest, "BadRequestException", fmt.Sprint("a bad commit: ", err))
		return false
	}
	for _, requirement := range commit.Requirements {
		if err := requirement.Validate(s.tables[key]); err != nil {
			refuseWith(w, http.StatusConflict, "CommitFailedException", err.Error())
			return false
		}
	}
	updated, err := table.UpdateTableMetadata(s.tables[key], commit.Updates, "")
	if err != nil {
		refuseWith(w, http.StatusBadRequest, "ValidationException", err.Error())
		return false
	}
	s.tables[key] = updated
	return true
}

func (s *restServer) setVend(vend func() storageAnswer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vend = vend
}
