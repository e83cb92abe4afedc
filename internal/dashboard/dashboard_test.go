package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func ask(t *testing.T, method, target, etag string) *httptest.ResponseRecorder {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), method, target, nil)
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	answer := httptest.NewRecorder()
	Handler().ServeHTTP(answer, request)
	return answer
}

func TestEveryFileIsServedWithATypeAndRevalidated(t *testing.T) {
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := prefix + strings.TrimPrefix(name, "static/")
		answer := ask(t, http.MethodGet, target, "")
		header := answer.Header()
		if answer.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("Cache-Control") != "no-cache" {
			t.Errorf("%s answers %d with %v", target, answer.Code, header)
		}
		if again := ask(t, http.MethodGet, target, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s answers %d to its own ETag", target, again.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryAnswerHasThePolicy(t *testing.T) {
	for _, c := range []struct {
		method, target string
		status         int
	}{
		{http.MethodGet, "/ui/", http.StatusOK},
		{http.MethodHead, "/ui/", http.StatusOK},
		{http.MethodPost, "/ui/", http.StatusMethodNotAllowed},
		{http.MethodGet, "/ui/lib", http.StatusNotFound},
		{http.MethodGet, "/ui/lib/", http.StatusNotFound},
		{http.MethodGet, "/ui/package.json", http.StatusNotFound},
		{http.MethodGet, "/ui/../static/main.js", http.StatusNotFound},
		{http.MethodGet, "/main.js", http.StatusNotFound},
	} {
		answer := ask(t, c.method, c.target, "")
		header := answer.Header()
		if answer.Code != c.status {
			t.Errorf("%s %s answers %d, not %d", c.method, c.target, answer.Code, c.status)
		}
		if header.Get("Content-Security-Policy") != securityPolicy || header.Get("X-Content-Type-Options") != "nosniff" ||
			header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("%s %s has the headers %v", c.method, c.target, header)
		}
	}
}
