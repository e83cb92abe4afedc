package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

func (a *app) operations() *cobra.Command {
	return group("operations", "List, show and cancel a server's recorded operations",
		a.operationsList(),
		a.onOperation("show", "Print an operation's record", (*client.Graph).Lookup),
		a.onOperation("cancel", "Ask an operation to stop at its next safe boundary", (*client.Graph).Cancel))
}

func (a *app) operationsList() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the graph's retained operations, newest first", Args: cobra.NoArgs,
		Example: "  graphkeep operations list --target http://127.0.0.1:8080",
	}
	t := a.graphFlags(command)
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		g, err := t.remote(ctx)
		if err != nil {
			return err
		}
		list, err := g.Operations(ctx)
		if err != nil {
			return err
		}
		return a.print(list.Operations, func(p page) {
			p.line("OPERATION\tKIND\tSTATE\tACCEPTED\tACTOR\tCOMMIT\tREASON")
			for _, o := range list.Operations {
				p.line("%s\t%s\t%s\t%s\t%s\t%s\t%s", o.OperationID, o.Request.Kind, o.State, o.AcceptedAt.Format(time.RFC3339), o.Principal, o.PublishedCommit, cell(o.Reason))
			}
		})
	})
	return command
}

// onOperation is a command that sends one request about an id, and prints the answer.
func (a *app) onOperation(verb, short string, send func(*client.Graph, context.Context, string) (contract.OperationEnvelope, error)) *cobra.Command {
	command := &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		Example: "  graphkeep operations " + verb + " --target http://127.0.0.1:8080 01JC0000000000000000000000",
	}
	t := a.graphFlags(command)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		g, err := t.remote(ctx)
		if err != nil {
			return err
		}
		answer, err := send(g, ctx, args[0])
		const unknown = "the record does not hold the id; `graphkeep history` keeps older ones"
		return a.printFound(args[0], answer, err, unknown)
	})
	return command
}

// printFound prints the answer about an id. If that is unknown, it fails with the words given.
func (a *app) printFound(id string, answer contract.OperationEnvelope, err error, unknown string) error {
	if err == nil {
		err = a.printEnvelope(answer)
	}
	if err == nil && answer.Operation == nil {
		err = &client.UndecidedError{OperationID: cell(id), Cause: errors.New(unknown)}
	}
	return err
}
