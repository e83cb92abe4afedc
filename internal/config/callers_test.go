package config

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/access"
)

func tokensOf(t *testing.T, overrides map[string]string) (access.Authenticator, error) {
	environment(t)
	settings, err := Load("", overrides)
	if err != nil {
		return nil, err
	}
	return settings.Tokens()
}

func TestTokensFollowTheirFile(t *testing.T) {
	name := file(t, `{"a":"first"}`)
	tokens, err := tokensOf(t, map[string]string{tokensFileName: name})
	require.NoError(t, err)
	known := func() (all []string) {
		for _, token := range []string{"first", "other", "the-third"} {
			if _, err := tokens.Actor(t.Context(), token); err == nil {
				all = append(all, token)
			}
		}
		return all
	}
	require.Equal(t, []string{"first"}, known())

	// As a mounted secret is replaced: by another file, here of the same size and time.
	before, err := os.Stat(name)
	require.NoError(t, err)
	next := file(t, `{"a":"other"}`)
	require.NoError(t, os.Chtimes(next, before.ModTime(), before.ModTime()))
	require.NoError(t, os.Rename(next, name))
	require.Equal(t, []string{"other"}, known())

	for _, bad := range []string{"", "{}", `{"a":"first"`, `{"a":"first","b":"first"}`} {
		require.NoError(t, os.WriteFile(name, []byte(bad), 0o600))
		require.Equal(t, []string{"other"}, known(), bad)
	}
	require.NoError(t, os.Remove(name))
	require.Equal(t, []string{"other"}, known())
	require.NoError(t, os.WriteFile(name, []byte(`{"a":"the-third"}`), 0o600))
	require.Equal(t, []string{"the-third"}, known())
}

func TestAFailedReadingIsReportedOnceAndTriedAgain(t *testing.T) {
	var failure error
	var readings int
	name := file(t, "1")
	w := watched[int]{files: []string{name}, read: func() (*int, error) {
		readings++
		return new(readings), failure
	}}
	expect := func(value int, wantErr error) {
		t.Helper()
		got, err := w.get()
		require.Equal(t, wantErr, err)
		require.Equal(t, value, *got)
	}
	expect(1, nil)
	expect(1, nil)
	failure = errors.New("too many open files")
	require.NoError(t, os.WriteFile(name, []byte("22"), 0o600))
	expect(1, failure)
	expect(1, nil)
	failure = nil
	expect(4, nil)
	expect(4, nil)
}

func TestAPipeIsReadOnce(t *testing.T) {
	name := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(name, 0o600))
	var readings int
	w := watched[int]{files: []string{name}, read: func() (*int, error) {
		readings++
		// So would a write change the pipe's time.
		return &readings, os.Chtimes(name, time.Time{}, time.Unix(int64(readings), 0))
	}}
	for range 2 {
		_, err := w.get()
		require.NoError(t, err)
	}
	require.Equal(t, 1, readings)
}

func TestAnIssuerNeedsASecureAddressAndAnAudience(t *testing.T) {
	for message, overrides := range map[string]map[string]string{
		"set both":     {issuerName: "https://issuer.invalid"},
		"or neither":   {audienceName: "graphkeep", tokensJSONName: `{"a":"b"}`},
		"an https URL": {issuerName: "http://issuer.invalid", audienceName: "graphkeep"},
	} {
		_, err := tokensOf(t, overrides)
		require.ErrorContains(t, err, message)
	}
	_, err := tokensOf(t, map[string]string{issuerName: "https://issuer.invalid", audienceName: "graphkeep"})
	require.NoError(t, err, "an issuer alone is enough")
}
