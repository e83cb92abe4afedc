package coordination

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

func (w world) list(request contract.ListWorkItemsRequest) (items []contract.WorkItem) {
	for request.TenantRef = tenant; ; {
		page := must[contract.WorkItemPage](w, request)
		require.LessOrEqual(w.t, len(page.Items), int(request.Limit))
		items, request.Cursor = append(items, page.Items...), page.NextCursor
		if request.Cursor == nil {
			return items
		}
	}
}

var listCases = suite{
	"a list finds the dead letters, with their causes and who submitted them": func(w world) {
		for n := range searchStep + 5 {
			w.submit(fmt.Sprintf("m%03d", n))
		}
		must[contract.SubmitWorkItemResult](w, valid.Submit(other, "foreign"))
		for _, id := range []string{"a", "z"} {
			failure := valid.Commit(w.lease(id, oneAttempt, func(r *submission) { r.Kind = id }), contract.WorkFailed)
			failure.Retryable, failure.ErrorRef = true, new("cause of "+id)
			must[contract.WorkItemTransition](w, failure)
		}
		dead := w.list(contract.ListWorkItemsRequest{State: new(contract.ItemDeadLetter), Limit: 1})
		require.Equal(w.t, []contract.WorkItem{w.get("a"), w.get("z")}, dead)
		require.Equal(w.t, []string{"cause of z", w.caller.Actor}, []string{*dead[1].ErrorRef, dead[1].SubmittedBy})
		require.Equal(w.t, dead[1:], w.list(contract.ListWorkItemsRequest{Kind: new("z"), Limit: 100}))
		require.Len(w.t, w.list(contract.ListWorkItemsRequest{Limit: 100}), searchStep+7)
	},
}
