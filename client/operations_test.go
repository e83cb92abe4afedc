package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

func TestALostSubmissionNeverSaysThatItHadNoEffect(t *testing.T) {
	var server *httptest.Server
	server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		// The server takes the submission and dies, so no lookup even connects.
		_ = server.Listener.Close()
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	request := contract.OptimizeRequest{OperationID: client.NewOperationID()}
	_, err := client.New(server.URL, "token").Graph("g").Optimize(t.Context(), request, client.WaitOptions{})
	require.ErrorAs(t, err, new(*client.UndecidedError))
	told, _ := errors.AsType[*contract.Error](err)
	require.Equal(t, contract.Disposition{Effects: contract.EffectsUnknown, Action: contract.RemedyReconcile}, told.Disposition)
}
