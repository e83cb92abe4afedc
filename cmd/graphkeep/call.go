package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/textfile"
)

func (a *app) call() *cobra.Command {
	var names []string
	var listing strings.Builder
	for _, method := range contract.Methods() {
		names = append(names, method.Name)
		fmt.Fprintf(&listing, "\n  %-28s%s", method.Name, method.Summary)
	}
	command := &cobra.Command{
		Use: "call METHOD FILE", Short: "Send one request of the typed protocol to a server, and print the result as JSON", Args: cobra.ExactArgs(2),
		Long: "FILE holds the request as JSON; - is standard input. Any result exits 0, also one whose\n" +
			"decision is a refusal. The methods:\n" + listing.String(),
		Example:           "  graphkeep call --target http://127.0.0.1:8080 ClaimWorkItem claim.json",
		ValidArgsFunction: nameThenFile(names),
	}
	t := a.graphFlags(command)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		method, known := contract.MethodNamed(args[0])
		if !known {
			return usage("there is no method %.80q", args[0])
		}
		request, err := readMethodRequest(method, args[1])
		if err != nil {
			return err
		}
		g, err := t.remote(ctx)
		if err != nil {
			return err
		}
		result, err := g.Call(ctx, method.Name, request)
		if err == nil {
			_, err = a.stdout.Write(append(result, '\n'))
		}
		return err
	})
	return command
}

func readMethodRequest(method contract.Method, name string) (request any, err error) {
	document, err := readDocument(name)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(textfile.NewReader(bytes.NewReader(document)), contract.MaxMethodBytes+1))
	if err != nil {
		return nil, err
	}
	if len(body) > contract.MaxMethodBytes {
		return nil, fault.Invalid("the request is larger than the limit of %d MiB", contract.MaxMethodBytes>>20)
	}
	request = reflect.New(method.Request).Interface()
	if err := contract.Decode(body, request); err != nil {
		return nil, fault.Invalid("this is not a request for %s: %s", method.Name, fault.Cut(err.Error()))
	}
	return request, nil
}
