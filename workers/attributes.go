package workers

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/workflows"
)

// attributesPatience covers the time in which Temporal's caches learn of a new attribute.
const attributesPatience = 20 * time.Second

// SearchAttributes names the keywords that workflows are found by.
func SearchAttributes() []string {
	return []string{
		workflows.GraphAttribute.GetName(), workflows.ActorAttribute.GetName(), workflows.OutcomeAttribute.GetName(),
	}
}

// UseSearchAttributes adds them to the namespace if it lacks them. After an error, workflows go without.
func (t *Temporal) UseSearchAttributes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attributesPatience)
	defer cancel()
	err := t.probeAttributes(ctx)
	if isInvalid(err) {
		if err := t.addAttributes(ctx); err != nil {
			return err
		}
	}
	for isInvalid(err) && storage.Sleep(ctx, 200*time.Millisecond) == nil {
		err = t.probeAttributes(ctx)
	}
	t.hasAttributes.Store(err == nil)
	return err
}

// probeAttributes needs no more rights than a listing, which is all that some Temporals give.
func (t *Temporal) probeAttributes(ctx context.Context) error {
	query := strings.Join(SearchAttributes(), " = '-' AND ") + " = '-'"
	_, err := t.client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
	return err
}

func (t *Temporal) addAttributes(ctx context.Context) error {
	keywords := map[string]enums.IndexedValueType{}
	for _, name := range SearchAttributes() {
		keywords[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	request := &operatorservice.AddSearchAttributesRequest{Namespace: t.namespace, SearchAttributes: keywords}
	_, err := t.client.OperatorService().AddSearchAttributes(ctx, request)
	if errors.As(err, new(*serviceerror.AlreadyExists)) {
		return nil
	}
	return err
}

func (t *Temporal) attributes(graph, actor string) temporal.SearchAttributes {
	if !t.hasAttributes.Load() {
		return temporal.SearchAttributes{}
	}
	return temporal.NewSearchAttributes(
		workflows.GraphAttribute.ValueSet(graph), workflows.ActorAttribute.ValueSet(actor))
}

func isInvalid(err error) bool { return errors.As(err, new(*serviceerror.InvalidArgument)) }
